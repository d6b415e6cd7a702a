"""Breaks jobs on scratch databases, at the full counts: python -m benchmarks.faults [CHECK ...]

A broken promise ends it with an AssertionError. `latency` runs only when it is named, since it
needs 20M ratings and a quiet machine.
"""

import argparse
import json
import tempfile
import time
from contextlib import closing, contextmanager
from pathlib import Path
from random import Random

import numpy as np

from benchmarks.synthetic import write_ratings
from tests.faults import drills, years
from tests.faults.meddling import meddling
from tests.faults.tiny import fill
from tests.scratch_postgres import CAREFREE, scratch_postgres
from tests.sites import Site

CHECKS = {
    "kills": lambda site, server, random: drills.kills(site, 120, random),
    "outages": lambda site, server, random: drills.outages(site, server, None, random),
    "crowds": lambda site, server, random: drills.crowds(site, 5),
    "freezes": lambda site, server, random: drills.freezes(site, 20, random),
    "meddling": lambda site, server, random: meddling(site, 30, random),
    "reader": lambda site, server, random: years.long_reader(site),
    "growth": lambda site, server, random: years.growth(site, 100, 10, random),
}
TOP_TEN = "SELECT item_id FROM recommendations WHERE user_id = %s ORDER BY rank LIMIT 10"
INSERT = "INSERT INTO ratings VALUES (%s, %s, 5, now()) ON CONFLICT DO NOTHING"


@contextmanager
def scratch_site(kind, *settings):
    with tempfile.TemporaryDirectory() as folder:
        if kind == "sqlite":
            yield Site(f"sqlite:///{folder}/recsys.db", Path(folder)), None
            return
        with scratch_postgres(*settings) as server:
            yield Site(server.url(), Path(folder)), server


def latency(ratings, random):
    """An application's queries during a whole default `train`, which also deletes an old run.

    The server has its default settings, so each insert waits for the disk.
    """
    with scratch_site("postgres") as (site, _):
        for command in (
            ["load", ratings or write_ratings("20m", site.folder / "20m")],
            *[["train", "--models=lfm", "--set=keep_runs=2"]] * 3,
        ):
            _finish(site.spawn(*command, "--quiet"))
        users = site.column("SELECT user_id FROM user_vectors")
        items = site.column("SELECT item_id FROM item_stats")
        job, samples = site.spawn("train", "--quiet", "--set=keep_runs=2"), []
        with closing(site.connect()) as connection:
            while job.poll() is None:
                start = time.perf_counter()
                assert len(connection.execute(TOP_TEN, [random.choice(users)]).fetchall()) == 10
                read = time.perf_counter()
                connection.execute(INSERT, [random.choice(users), random.choice(items)])
                samples.append((time.time(), read - start, time.perf_counter() - read))
                time.sleep(0.02)
        _finish(job)
        ((started, stages),) = site.sql("SELECT started_at, stages FROM runs WHERE is_live")
    moments, *seconds = np.array(samples).T
    after = ("Storing", "Writing", "Refreshing")
    training = sum(length for name, length in stages.items() if not name.startswith(after))
    spans = {"whole job": moments > 0, "publishing": moments > started.timestamp() + training}
    return {
        f"{span}, {query}": {"queries": int(within.sum()), **_percentiles(taken[within])}
        for span, within in spans.items()
        for query, taken in zip(("top 10", "insert"), seconds, strict=True)
    }


def _percentiles(seconds):
    return {f"p{p} ms": round(1000 * np.percentile(seconds, p), 1) for p in (50, 99, 100)}


def _finish(job):
    _, errors = job.communicate()
    assert job.returncode == 0, errors


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checks", nargs="*", metavar="CHECK", help=", ".join([*CHECKS, "latency"]))
    parser.add_argument("--only", choices=["postgres", "sqlite"])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--ratings", type=Path, help="For latency: a folder for `recsys load`.")
    options = parser.parse_args()
    if unknown := set(options.checks) - {*CHECKS, "latency"}:
        parser.error(f"There is no check {unknown.pop()}.")
    for check in options.checks or CHECKS:
        if check == "latency":
            print(check, json.dumps(latency(options.ratings, Random(options.seed)), indent=2))
            continue
        for kind in [options.only] if options.only else ["postgres", "sqlite"]:
            if (check, kind) != ("outages", "sqlite"):
                with scratch_site(kind, *CAREFREE) as (site, server):
                    figures = CHECKS[check](fill(site), server, Random(options.seed))
                print(f"{check} on {kind}: passed, {json.dumps(figures)}", flush=True)


if __name__ == "__main__":
    main()
