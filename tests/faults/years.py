"""Many runs in a row: beside a reader that never ends, and for the size of the database."""

import time
from contextlib import closing

from tests.faults.application import LISTS, Application
from tests.faults.tiny import TRAIN, USERS, stored_runs

HISTORY = ("run_records", "run_metrics", "run_summaries", "run_mixes", "run_outcomes")


def long_reader(site, runs=5):
    """Other readers run under a lock timeout, so that any wait of theirs is an error."""
    if site.postgres:
        site.sql(f"ALTER DATABASE {site.url.rpartition('/')[2]} SET lock_timeout = '1ms'")
    with closing(site.connect()) as reader, Application(site, writes=False) as application:
        reader.execute("BEGIN ISOLATION LEVEL REPEATABLE READ" if site.postgres else "BEGIN")
        before, start = reader.execute(LISTS).fetchall(), time.monotonic()
        for _ in range(runs):
            site.run(*TRAIN)
            assert reader.execute(LISTS).fetchall() == before != []
        assert before[0][0] not in stored_runs(site)
    return {"runs": runs, "reads": application.reads, "seconds": round(time.monotonic() - start, 1)}


def growth(site, runs, refreshes_each, random):
    """Kilobytes after each quarter of the runs: of the history, which is kept, and of the rest."""
    sizes = []
    for _ in range(runs):
        site.run(*TRAIN)
        for _ in range(refreshes_each):
            users = tuple(random.sample(USERS, 3))
            site.sql(f"UPDATE ratings SET rating = 5.5 - rating WHERE user_id IN {users}")
            assert site.json("refresh", "--threads=1")["users"] == 3
        sizes.append(_sizes(site))
    history, rest = zip(*sizes, strict=True)
    assert rest[-1] <= 1.1 * rest[runs // 2], rest
    quarters = slice(runs // 4 - 1, None, runs // 4)
    return {"history kB": history[quarters], "all else kB": rest[quarters]}


def _sizes(site):
    if site.postgres:
        size = "SELECT tablename, pg_total_relation_size(tablename::text) FROM pg_tables"
        tables = dict(site.sql(f"{size} WHERE schemaname = 'recsys'"))
        history = sum(tables[name] for name in HISTORY)
        return history >> 10, (sum(tables.values()) - history) >> 10
    with closing(site.connect()) as connection:
        for name in HISTORY:  # a copy is the one measure that every build of SQLite has
            connection.execute(f"CREATE TEMPORARY TABLE copy_of_{name} AS SELECT * FROM {name}")
        whole, history = (
            connection.execute(f"PRAGMA {part}.page_count").fetchone()[0]
            * connection.execute(f"PRAGMA {part}.page_size").fetchone()[0]
            for part in ("main", "temp")
        )
    return history >> 10, (whole - history) >> 10
