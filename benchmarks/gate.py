"""The gate over a growing real set, then two accidents: python -m benchmarks.gate [SET] [RUNS]"""

import sys
import tempfile

import numpy as np

import recsys
from benchmarks.quality import read
from recsys.errors import Rejected


def night(settings, label, ratings, replace=False):
    recsys.load(settings, ratings=ratings, replace=replace)
    try:
        outcome = {split: round(v, 3) for split, v in recsys.train(settings).ndcg().items()}
    except Rejected as error:
        outcome = str(error).partition(". ")[0]
    print(f"{label}: {outcome}; live run {recsys.status(settings).live.run_id}", flush=True)


def main(name="ml-1m", runs=30):
    table = read(name).drop(columns="like").sort_values("rated_at")
    with tempfile.TemporaryDirectory() as folder:
        settings, loaded = recsys.Settings(db=f"sqlite:///{folder}/gate.db", top_n=10), 0
        for size in np.linspace(len(table) // 2, len(table), int(runs)).astype(int):
            night(settings, f"{size:,} ratings", table[loaded:size])
            loaded = size
        dealt = table.assign(user_id=np.random.default_rng(0).permutation(table.user_id))
        night(settings, "Dealt out to random users", dealt, replace=True)
        night(settings, "90% deleted", table.sample(frac=0.1, random_state=0), replace=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
