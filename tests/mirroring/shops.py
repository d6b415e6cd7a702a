"""An application with tables of its own."""

from pathlib import Path

REVIEWS = '[[source.ratings]]\ntable = "reviews"\n'
ORDERS = '[[source.ratings]]\ntable = "orders"\n'
JANUARY, MARCH, MAY = (f"2024-{month}-01T00:00:00Z" for month in ("01", "03", "05"))


class Shop:
    """An application's tables, and the settings that name them."""

    def __init__(self, site, home=None):
        self.site, self.home = site, home or site
        self.where = "public." if self.home.postgres else ""
        time = "timestamptz" if self.home.postgres else "text"
        self.create(f"reviews (customer integer, product text, stars numeric, created {time})")
        self.create(f"orders (customer integer, product text, created {time})")
        self.mirrors(REVIEWS, ORDERS)

    def create(self, definition):
        self.home.sql(f"CREATE TABLE {self.where}{definition}")

    def mirrors(self, *sections):
        apart = "" if self.home is self.site else f'[source]\ndb = "{self.home.url}"\n'
        Path("recsys.toml").write_text(apart + "\n".join(sections))

    def add(self, table, *rows):
        marks = ", ".join(f"({', '.join('?' * len(row))})" for row in rows)
        self.home.sql(f"INSERT INTO {table} VALUES {marks}", *(v for row in rows for v in row))

    def load(self, *flags):
        return self.site.json("load", *flags)

    def ratings(self):
        return sorted(self.site.sql("SELECT user_id, item_id, rating FROM ratings"))


def tally(added=0, changed=0, unchanged=0, deleted=0):
    return {"added": added, "changed": changed, "unchanged": unchanged, "deleted": deleted}
