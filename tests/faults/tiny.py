"""A site so small that a run takes a moment, with user ids that can be searched for as text."""

import time

from recsys.db.tables import RESULTS
from tests.sites import QUICK, sample

FIRST = 987_654_321_000
USERS = range(FIRST + 1, FIRST + 41)
NEWCOMER = FIRST + 1000
TOP_N = 10
SMALL = (f"--top-n={TOP_N}", "--set=lfm.factors=4", "--set=similar_n=3", "--threads=1", "--force")
TRAIN = ("train", "--models=lfm", *SMALL)
TRAIN_ALL = ("train", *QUICK, *SMALL)
SHORT_LEASE = "--set=lease_seconds=1"


def ratings():
    rows, _ = sample(len(USERS))
    return rows[rows.movieId <= 200].assign(userId=rows.userId + FIRST)


def fill(site):
    site.load(ratings(), sample(len(USERS))[1].head(200), "--threads=1")
    site.run(*TRAIN_ALL)
    return site


def rate(site, user, item, rating=5):
    site.sql(
        "INSERT INTO ratings VALUES (?, ?, ?, CURRENT_TIMESTAMP)"
        " ON CONFLICT (user_id, item_id) DO UPDATE SET rating = excluded.rating",
        *(user, item, rating),
    )


def live_run(site):
    return site.one("SELECT run_id FROM runs WHERE is_live")


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.02)


def wait_out_leases(site):
    now = "now()" if site.postgres else "strftime('%Y-%m-%dT%H:%M:%fZ', 'now')"
    wait_until(lambda: not site.sql(f"SELECT 1 FROM job_leases WHERE expires_at > {now}"))


def table_names(site):
    if site.postgres:
        return site.column("SELECT tablename FROM pg_tables WHERE schemaname = 'recsys'")
    return site.column("SELECT name FROM sqlite_master WHERE type = 'table' AND name > ''")


def tables_naming(site, user):
    """Every table that holds the id anywhere: in a column, in an array or in a stored model."""
    spellings = str(user).encode(), user.to_bytes(8, "little")

    def names(cell):
        content = cell if isinstance(cell, bytes) else str(cell).encode()
        return any(spelling in content for spelling in spellings)

    return {
        table
        for table in table_names(site)
        if any(names(cell) for row in site.sql(f"SELECT * FROM {table}") for cell in row)
    }


def stored_runs(site):
    """The runs of which any table holds results."""
    return set(site.column(" UNION ".join(f"SELECT run_id FROM {name}" for name in RESULTS)))
