"""A site's history, replayed: each night brings newer ratings, and a run."""

import os
import re
from datetime import UTC, datetime
from pathlib import Path

import pandas as pd

from recsys.data.sample_shop import make_shop
from tests.sites import sample

EXPERIMENT = (
    "--set=experiment.name=spring",
    "--set=experiment.variants.control=popular",
    "--set=experiment.variants.ours=blend",
)
HOSTILE = [
    "<script>alert(1)</script>",
    "</script></style></title>",
    '<img src="x" onerror="alert(2)">',
    "=1+1",
    "{{ 7 * 7 }} &amp; [bold]",
    "W" * 150,
]


def hostile_items(films):
    """Every title, and every category, is one that a page must take care with."""
    return films.assign(
        title=[HOSTILE[k % len(HOSTILE)] for k in range(len(films))],
        genres=[HOSTILE[k % 4] for k in range(len(films))],
    )


def load_for_replay(site, users):
    """The folder that the variable MOVIELENS names, or else so many made-up users."""
    if folder := os.environ.get("MOVIELENS"):
        site.run("load", folder)
    else:
        site.load(*sample(users))


def load_shop(site, customers):
    """Its newest event is at the start of today."""
    shop = make_shop(customers)
    log = shop.events()
    log["created_at"] += pd.Timestamp.now(UTC).floor("D") - log["created_at"].max()
    events, items = site.file("events.csv", log), site.file("items.csv", shop.products)
    site.run("load", "--events", events, "--items", items)


class Nights:
    """Takes the newer half of a table's rows away, and gives them back in `count` steps."""

    def __init__(self, site, count, table="ratings"):
        time = {"ratings": "rated_at", "events": "happened_at"}[table]
        times = site.column(f"SELECT {time} FROM {table} ORDER BY {time}")
        self.site = site
        self.ends = [times[(len(times) - 1) * (count + k) // (2 * count)] for k in range(count + 1)]
        self.adding = f"INSERT INTO {table} SELECT * FROM coming WHERE {time} > ? AND {time} <= ?"
        site.sql(f"CREATE TABLE coming AS SELECT * FROM {table}")
        site.sql(f"DELETE FROM {table} WHERE {time} > ?", self.ends[0])

    def advance(self):
        self.site.sql(self.adding, self.ends.pop(0), self.ends[0])


def replay(site, runs, *flags, table="ratings"):
    nights = Nights(site, runs - 1, table)
    for run in range(runs):
        if run:
            nights.advance()
        site.run("train", "--force", *flags)


def replay_experiment(site, runs, *flags):
    """Of a shop whose control loses three in ten of its orders, from the first run on."""
    nights = Nights(site, runs - 1, "events")
    site.run("train", *flags, *EXPERIMENT)
    site.sql("UPDATE experiment_records SET started_at = ?", nights.ends[0])
    site.sql(
        "DELETE FROM coming WHERE session_id LIKE ?"
        " AND substr(session_id, length(session_id)) < '3'"
        " AND user_id IN (SELECT user_id FROM experiment_users WHERE variant = 'control')",
        "order %",
    )
    for _ in range(runs - 1):
        nights.advance()
        site.run("train", "--force", *flags, *EXPERIMENT)


def now(site):
    return datetime.now(UTC) if site.postgres else datetime.now(UTC).isoformat()


def add_new_items(site, count=12):
    """Sequels of the first few items, with ids from 10,001."""
    first = f"WHERE item_id <= {count}"
    site.sql(
        "INSERT INTO items (item_id, title, year, added_at)"
        f" SELECT item_id + 10000, 'New ' || title, year, ? FROM items {first}",
        now(site),
    )
    site.sql(
        f"INSERT INTO item_categories SELECT item_id + 10000, category FROM item_categories {first}"
    )


def sell_more_to(site, variant):
    """Purchases dated now: of the top of most users' lists, and of one more item in `variant`."""
    site.sql(
        "INSERT INTO events (user_id, item_id, kind, happened_at, value)"
        " SELECT user_id, item_id, 'purchase', ?, 4 + 0.25 * rank"
        " FROM recommendations JOIN experiment_users USING (user_id)"
        " WHERE rank <= user_id - user_id / 7 * 7 + CASE variant WHEN ? THEN 1 ELSE 0 END",
        now(site),
        variant,
    )


def get_rejected(site, *flags, table="ratings"):
    site.sql(f"DELETE FROM {table} WHERE user_id > 20")
    site.run("train", *flags, code=3)


def sql_blocks(page):
    """The SQL examples of a page under docs/."""
    text = (Path(__file__).parents[2] / "docs" / page).read_text("utf-8")
    return re.findall(r"```sql\n(.*?)```", text, re.DOTALL)


def as_analyst(site, role="analyst", single_users=True):
    """The URL of the role that docs/dashboards.md sets up, with or without its last grant."""
    grants = sql_blocks("dashboards.md")[0].replace("analyst", role)
    site.sql(grants if single_users else grants.rpartition("GRANT")[0])
    return site.url.replace("postgres@", f"{role}:change-me@")
