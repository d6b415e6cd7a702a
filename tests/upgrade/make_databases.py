"""Has the first release write the two databases in `released/`, which the upgrade is tested on.

Install commit e93126a into an environment of its own, and run from this checkout:

    python -m tests.upgrade.make_databases PATH/TO/ITS/bin/recsys
"""

import lzma
import re
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from tests.faults.tiny import NEWCOMER, TOP_N, USERS, rate, ratings
from tests.scratch_postgres import programs, scratch_postgres
from tests.sites import Site, sample

RELEASED = Path(__file__).with_name("released")
READER = "reader_of_the_release"
FORGOTTEN, HIDING, WAITING = USERS[:3]
BLOCKED = 2
# The default models, but small.
SETTINGS = f"""
top_n = {TOP_N}
similar_n = 3
threads = 1
lfm = {{ factors = 4 }}
user2vec = {{ epochs = 2, window = 5, dimensions = 8 }}

[[source.ratings]]
table = "reviews"
user_column = "customer"
item_column = "product"
rating_column = "stars"
time_column = "written"
"""


def in_public(site, name):
    return f"public.{name}" if site.postgres else name


def write(site, release):
    def run(*command):
        subprocess.run([release, *map(str, command), "--db", site.url], cwd=site.folder, check=True)

    site.file("recsys.toml", SETTINGS)
    reviews = in_public(site, "reviews")
    site.sql(
        f"CREATE TABLE {reviews} (customer bigint, product bigint, stars real, written bigint)"
    )
    rows = ratings()[["userId", "movieId", "rating", "timestamp"]].itertuples(
        index=False, name=None
    )
    site.sql(f"INSERT INTO {reviews} VALUES {', '.join(map(str, rows))}")
    run("load")
    run("load", "--items", site.file("films.csv", sample(len(USERS))[1].head(200)))
    site.sql("INSERT INTO blocked_items VALUES (?, 'recalled')", BLOCKED)
    run("train")
    for item, until in zip(
        site.list_of(HIDING), ["NULL", "'2999-01-01'", "'2001-01-01'"], strict=False
    ):
        site.sql(f"INSERT INTO hidden_items VALUES ({HIDING}, {item}, {until})")
    rate(site, USERS[5], site.list_of(USERS[5])[0])
    run("train", "--force")
    run("forget", FORGOTTEN)
    rate(site, NEWCOMER, 1)
    run("refresh")
    site.sql("INSERT INTO blocked_items VALUES (?, 'sold out')", site.list_of(NEWCOMER)[0])
    rate(site, WAITING, site.list_of(WAITING)[0])
    site.sql(
        f"CREATE VIEW {in_public(site, 'home')} AS SELECT * FROM recommendations WHERE rank < 4"
    )
    if site.postgres:
        site.sql(f"CREATE ROLE {READER}; GRANT USAGE ON SCHEMA recsys TO {READER}")
        site.sql(f"GRANT SELECT ON recommendations, similar_items TO {READER}")


def main(release):
    with tempfile.TemporaryDirectory() as folder:
        site = Site(f"sqlite:///{folder}/recsys.db", Path(folder))
        write(site, release)
        with closing(site.connect()) as connection:
            connection.execute("VACUUM")
        (RELEASED / "sqlite.db.xz").write_bytes(
            lzma.compress(Path(folder, "recsys.db").read_bytes())
        )
        with scratch_postgres() as server, server.database() as url:
            write(Site(url, Path(folder)), release)
            dump = subprocess.check_output([programs() / "pg_dump", "--no-owner", url])
        portable = re.sub(rb"(?m)^\\(un)?restrict .*\n", b"", dump)  # an older psql lacks these
        (RELEASED / "postgres.sql.xz").write_bytes(lzma.compress(portable))


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
