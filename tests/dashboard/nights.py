"""A site's history, replayed: each night brings newer ratings, and a run."""

import os
import re
from pathlib import Path

from tests.sites import sample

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


class Nights:
    """Takes the newer half of a site's ratings away, and gives them back in `count` steps."""

    def __init__(self, site, count):
        times = site.column("SELECT rated_at FROM ratings ORDER BY rated_at")
        self.site = site
        self.ends = [times[(len(times) - 1) * (count + k) // (2 * count)] for k in range(count + 1)]
        site.sql("CREATE TABLE coming AS SELECT * FROM ratings")
        site.sql("DELETE FROM ratings WHERE rated_at > ?", self.ends[0])

    def advance(self):
        span = self.ends.pop(0), self.ends[0]
        self.site.sql(
            "INSERT INTO ratings SELECT * FROM coming WHERE rated_at > ? AND rated_at <= ?", *span
        )


def replay(site, runs, *flags):
    nights = Nights(site, runs - 1)
    for run in range(runs):
        if run:
            nights.advance()
        site.run("train", "--force", *flags)


def sql_blocks(page):
    """The SQL examples of a page under docs/."""
    text = (Path(__file__).parents[2] / "docs" / page).read_text("utf-8")
    return re.findall(r"```sql\n(.*?)```", text, re.DOTALL)


def as_analyst(site, role="analyst"):
    """The URL of the role that docs/dashboards.md sets up."""
    site.sql(sql_blocks("dashboards.md")[0].replace("analyst", role))
    return site.url.replace("postgres@", f"{role}:change-me@")
