"""The part of benchmarks.commands that needs events, an experiment and added items."""

import statistics
import time
from contextlib import closing

from benchmarks.timing import apart, timed
from tests.sites import Site

EXPERIMENT = [
    f"--set=experiment.{pair}"
    for pair in ("name=spring", "variants.control=popular", "variants.ours=blend")
]
# The views that a page reads by a key. The rest are read whole.
KEYED = {
    "user_id": ["recommendations", "buy_again", "experiment_users", "dashboard_user_list"],
    "item_id": ["bought_together", "similar_items", "item_groups"],
}
WHOLE = ["experiment_results", "topics"] + [
    f"dashboard_{name}" for name in ("answers", "comparisons", "events", "experiments")
]


def write(folder):
    """The folder's ratings, as a log of events."""
    import pyarrow.parquet as pq

    from benchmarks.loading import as_events

    pq.write_table(as_events(pq.read_table(folder / "ratings.parquet")), folder / "events.parquet")


def add_items(url, ids):
    site = Site(url, None)
    rows = ", ".join(f"({id!r}, 'Picture {k} again')" for k, id in enumerate(ids))
    site.sql(f"INSERT INTO items (item_id, title) VALUES {rows}")


def commands(url, folder, spell, skipped):
    files = "--events", folder / "events.parquet", "--items", folder / "movies.parquet"
    for name, words in {
        "load": ["load", *files],
        "train, starting an experiment": ["train", *EXPERIMENT],
        "train, measuring it": ["train", *EXPERIMENT],
        "experiment": ["experiment"],
        "refresh, 1,000 added items": ["refresh"],
        "show": ["show", spell(42)],
        "report": ["report", "--out", folder / "report.html"],
        "forget": ["forget", spell(43)],
    }.items():
        if words == ["refresh"]:
            apart(add_items, url, [spell(10_000_000 + k) for k in range(1000)])
        if name not in skipped:
            yield f"Events: {name}", "{:.1f} s, {:.1f} GB".format(*timed(*words, "--db", url))
    yield from apart(queries, url, spell(42), [spell(n) for n in (1, 2, 3)])


def queries(url, user, cart):
    site, keys = Site(url, None), {"user_id": user, "item_id": cart[0]}
    found = {view: f"{view} WHERE {key} = {keys[key]!r}" for key in KEYED for view in KEYED[key]}
    found |= {view: view for view in WHOLE}
    if site.postgres:
        given = ",".join(map(str, cart))
        found["recommend_for_items()"] = f"recommend_for_items('{{{given}}}', 10, {user!r})"
    figures = []
    with closing(site.connect()) as db:
        for name, source in found.items():
            seconds = []
            for turn in range(11):
                start = time.perf_counter()
                db.execute(f"/* {turn} */ SELECT * FROM {source}").fetchall()
                seconds.append(time.perf_counter() - start)
            figures.append((f"Events, SQL: {name}", f"{1000 * statistics.median(seconds):.1f} ms"))
    return figures


def library(folder, user, item):
    import recsys

    made, figures = [], []
    files = {"events": folder / "events.parquet", "items": folder / "movies.parquet"}
    for name, call in {
        "fit": lambda: made.append(recsys.fit(**files)),
        "buy_again, one user": lambda: made[0].buy_again([user]),
        "bought_together, one item": lambda: made[0].bought_together([item]),
        "recommend_for_items": lambda: made[0].recommend_for_items([item], user=user),
    }.items():
        start = time.perf_counter()
        call()
        figures.append((f"Events, Python: {name}", f"{time.perf_counter() - start:.2f} s"))
    return figures
