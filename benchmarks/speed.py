"""`train` beside a hand-built job, from Postgres to Postgres: python -m benchmarks.speed [SHAPE]

The newest 2% of the ratings are kept back, and every job's lists are scored on them.
The hand-built job needs the extra `benchmarks`.
"""

import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
import psycopg

from benchmarks.timing import apart, timed, timed_process
from tests.scratch_postgres import scratch_postgres

WEIGHT, PENALTY = 20, 600


def prepare(shape, folder):
    from benchmarks.synthetic import make_movies, make_ratings, write_csv

    ratings = make_ratings(shape)
    later = ratings.timestamp > ratings.timestamp.quantile(0.98)
    write_csv(ratings[~later], folder / "ratings.csv")
    write_csv(make_movies(shape), folder / "movies.csv")
    return ratings[later & (ratings.rating >= 4)].groupby("userId").movieId.agg(set)[:5000]


def quality(url, lists, wanted):
    from benchmarks.quality import ndcg

    query = f"SELECT * FROM ({lists}) AS l (u, r, i) WHERE u = ANY(%s) AND r <= 10 ORDER BY r"
    with psycopg.connect(url) as db:
        rows = db.execute(query, [wanted.index.tolist()]).fetchall()
    return ndcg(pd.DataFrame(rows, columns=["user_id", "rank", "item_id"]), wanted).mean()


def floors(url):
    """What the server's own COPY and the matrix product take."""
    import numpy as np

    def seconds_of(*statements):
        start = time.perf_counter()
        for statement in statements:
            db.execute(f"{statement} (FORMAT binary)")
        return time.perf_counter() - start

    with psycopg.connect(url, autocommit=True) as db:
        tables = "recsys.run_lists", "recsys.run_user_vectors"
        home = db.execute("SHOW data_directory").fetchone()[0]
        reading = seconds_of("COPY recsys.ratings TO '/dev/null'")
        seconds_of(*(f"COPY {table} TO '{home}/{table}'" for table in tables))
        db.execute(f"TRUNCATE {', '.join(tables)}")
        writing = seconds_of(*(f"COPY {table} FROM '{home}/{table}'" for table in tables))
        print(f"  floors: COPY of the ratings {reading:.1f} s; COPY of users' rows {writing:.1f} s")
        users, items = db.execute("SELECT users, items FROM recsys.runs").fetchone()
    block, start = np.ones((2000, 64), "f4"), time.perf_counter()
    for _ in range(200):
        block @ block.T.copy()
    seconds = (time.perf_counter() - start) * users * items / (200 * 2000**2)
    print(f"  floor, every user × every item by BLAS: {seconds:.1f} s")


def main(shape="20m"):
    fixed = f"--set=lfm.weight={WEIGHT}", f"--set=lfm.penalty={PENALTY}"
    jobs = {"train --models lfm": ["--models=lfm", *fixed], "train": []}
    with tempfile.TemporaryDirectory() as folder, scratch_postgres() as server:
        wanted = apart(prepare, shape, Path(folder))
        with server.database() as loaded:
            print("load: {:.1f} s, {:.1f} GB".format(*timed("load", folder, "--db", loaded)))
            with psycopg.connect(loaded, autocommit=True) as db:
                db.execute("VACUUM ANALYZE")
            template = loaded.rpartition("/")[2]

            def report(name, cost, url, lists):
                score = quality(url, lists, wanted)
                print(f"{name}: {cost[0]:.1f} s, {cost[1]:.1f} GB, nDCG@10 {score:.3f}", flush=True)

            with server.database(template) as url:
                peer = [sys.executable, "-m", "benchmarks.peer", url, WEIGHT, PENALTY]
                lists = "SELECT owner, rank, item_id FROM by_hand.lists"
                report("by hand", timed_process(peer), url, lists)
            for name, flags in jobs.items():
                with server.database(template) as url:
                    lists = "SELECT user_id, rank, item_id FROM recsys.recommendations"
                    report(name, timed("train", *flags, "--db", url), url, lists)
                    with psycopg.connect(url) as db:
                        print(" ", db.execute("SELECT stages FROM recsys.runs").fetchone()[0])
                    if flags:
                        apart(floors, url)


if __name__ == "__main__":
    main(*sys.argv[1:])
