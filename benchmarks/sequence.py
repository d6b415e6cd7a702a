"""The transformer alone: python -m benchmarks.sequence [SET] [--minutes 4] [--peer PYTHON]

On a MovieLens edition or a folder in that layout, it predicts each user's last rating as the papers
do. `--peer` names a Python that has RecTools, whose SASRec then gets 10 minutes on the same rows.
On a shape of `benchmarks.synthetic`, such as 20m, it times `train` and `refresh` on SQLite, without
and with it.
"""

import argparse
import os
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import recsys
from benchmarks.commands import rate_more, site_at, write
from benchmarks.quality import files_of, ndcg
from benchmarks.synthetic import SHAPES
from benchmarks.timing import apart, timed
from recsys.compute.blocks import threads
from recsys.dataset.coded import decoded
from recsys.pipelines.intake.given import as_interactions
from recsys.ranking.request import Exclusions

PEER_MINUTES = 10
# With these, glibc keeps the memory of the peer's large tensors, and it takes more steps.
PEER_VARIABLES = {"MALLOC_MMAP_THRESHOLD_": "2000000000", "MALLOC_TRIM_THRESHOLD_": "4000000000"}


def leave_last_out(name):
    """All but each user's last rating, in time order; the last; and the films."""
    ratings, movies = files_of(name)
    table = decoded(ratings.rows).to_pandas().sort_values("rated_at", kind="stable")
    # The product takes ratings of one time as unordered. A second each keeps them in file order.
    ties = table.duplicated(["user_id", "rated_at"]).groupby(table.user_id).cumsum()
    table["rated_at"] += pd.to_timedelta(ties, unit="s")
    earlier = table.duplicated("user_id", keep="last")
    wanted = table[~earlier].groupby("user_id").item_id.agg(set)
    return table[earlier], wanted, movies.rows.to_pandas()


def ours(past, movies, minutes):
    """Both fits of a run. Every rating is a like, since any may be the one that is wanted."""
    model = recsys.Sequence(minutes=minutes)
    settings = recsys.Settings(like_threshold=past.rating.min())
    with threads():
        ratings = as_interactions(past, settings, movies)
        network = model.fit(ratings, model.fit(ratings))
        seen = Exclusions.of(ratings.items).for_users(ratings)
        best = network.index.best(network.query(network.embed(ratings)), seen, 10)
    items = ratings.items[best.items.ravel()]
    return pd.DataFrame({"user_id": ratings.users.repeat(10), "item_id": items})


def peers(past, python):
    with tempfile.TemporaryDirectory() as scratch:
        given, lists = Path(scratch, "past.csv"), Path(scratch, "lists.csv")
        past.to_csv(given, index=False)
        script = Path(__file__).with_name("sequence_peer.py")
        command = [python, script, given, lists, str(PEER_MINUTES)]
        subprocess.run(command, check=True, env=os.environ | PEER_VARIABLES)
        return pd.read_csv(lists, dtype=past.dtypes[["user_id", "item_id"]].to_dict())


def report(name, make_lists, wanted):
    start = time.perf_counter()
    lists = make_lists()
    seconds, scores = time.perf_counter() - start, ndcg(lists, wanted)
    figures = f"nDCG@10 {scores.mean():.4f} ±{scores.sem():.4f}, hit rate {np.mean(scores > 0):.4f}"
    print(f"{name}: {figures}, {seconds:.0f} s")


def load(shape, folder):
    url = f"sqlite:///{folder}/recsys.db"
    apart(write, shape, "integer", folder)
    files = "--ratings", folder / "ratings.parquet", "--items", folder / "movies.parquet"
    timed("load", *files, "--db", url)
    return url


def time_jobs(url, models, minutes):
    flags = f"--models={models}", f"--set=sequence.minutes={minutes}", "--force"
    print(f"{models}: train", "{:.1f} s, {:.2f} GB".format(*timed("train", *flags, "--db", url)))
    print(" ", site_at(url).column("SELECT stages FROM runs ORDER BY run_id")[-1])
    for _ in range(2):
        rate_more(url)
        print(
            "  refresh of 1,000 users", "{:.1f} s, {:.2f} GB".format(*timed("refresh", "--db", url))
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", nargs="?", default="ml-1m")
    parser.add_argument("--minutes", type=float, default=recsys.Sequence().minutes)
    parser.add_argument("--peer")
    options = parser.parse_args()
    if options.set in SHAPES:
        with tempfile.TemporaryDirectory() as scratch:
            url = load(options.set, Path(scratch))
            for models in ("lfm,user2vec", "lfm,user2vec,sequence"):
                time_jobs(url, models, options.minutes)
        return
    past, wanted, movies = leave_last_out(options.set)
    report("sequence", lambda: ours(past, movies, options.minutes), wanted)
    if options.peer:
        report("RecTools's SASRec", lambda: peers(past, options.peer), wanted)


if __name__ == "__main__":
    main()
