"""nDCG@10 on real ratings: python -m benchmarks.quality [SET ...] [--als]

A set is the name of a MovieLens edition, which is downloaded, or a folder in MovieLens's layout.
`--als` adds the best of sixteen settings of `implicit`'s ALS, and needs that package.
"""

import argparse
from dataclasses import dataclass
from itertools import pairwise, product
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse as sp

import recsys
from recsys.data.downloads import download
from recsys.data.movielens import read_movielens
from recsys.dataset.coded import decoded
from recsys.pipelines.intake.settling import infer_scale

GAINS = 1 / np.log2(np.arange(2, 12))


@dataclass
class Case:
    known: pd.DataFrame  # at training
    wanted: pd.Series  # a set of items for each tested user
    arrived: pd.DataFrame | None = None  # after training


def files_of(name):
    path = Path(name) if Path(name).exists() else download(name, progress=True)
    return read_movielens(path, recsys.Settings().files)


def read(name):
    ratings, _ = files_of(name)
    table = decoded(ratings.rows).to_pandas()
    table["like"] = table.rating >= 0.8 * infer_scale(ratings.counts)
    return table.sample(frac=1, random_state=0, ignore_index=True)


def likes_by_user(rows):
    return rows[rows.like].groupby("user_id").item_id.agg(set)


def returning(known, later):
    return Case(known, likes_by_user(later[later.user_id.isin(known.user_id)]))


def interrupted(known, later):
    """Each user rates a random first part of their later ratings; the next five are wanted."""
    later = later.sort_values("rated_at", kind="stable")
    users = later.groupby(later.user_id.astype(str))
    luck = np.random.default_rng(0).random(users.ngroups)[users.ngroup()]
    ahead = users.cumcount() - (luck * (users.item_id.transform("size") - 1)).astype(int)
    return Case(known, likes_by_user(later[(ahead >= 1) & (ahead <= 5)]), later[ahead < 1])


def cases_of(table):
    fifth, untimed = len(table) // 5, table.drop(columns="rated_at")
    yield "random", [returning(untimed[fifth:], untimed[:fifth])]

    yield "taste", [returning(table[fifth:], table[:fifth])]

    items = table.groupby("item_id").item_id
    kept = items.cumcount() < (0.75 * items.transform("size")).round()
    events = table[["user_id", "item_id"]].assign(like=True)
    yield "quarter", [returning(events[kept], events[~kept])]

    times = table.rated_at
    periods = [
        (table[times <= start], table[(times > start) & (times <= end)])
        for start, end in pairwise(times.quantile(np.linspace(0.5, 1, 6)))
    ]
    yield "nightly", [returning(*period) for period in periods]
    yield "fresh", [interrupted(*period) for period in periods]


def ndcg(lists, wanted):
    """For each tested user, from a frame of user_id, rank and item_id."""
    tops = lists.groupby("user_id").item_id.agg(list)
    return pd.Series(
        sum(GAINS[k] for k, item in enumerate(tops.get(user, [])[:10]) if item in items)
        / GAINS[: len(items)].sum()
        for user, items in wanted.items()
    )


def histories(case):
    everything = pd.concat([case.known, case.arrived])
    return everything[everything.user_id.isin(case.wanted.index)]


def ours(case, movies):
    fitted, scores = (
        recsys.fit(
            case.known.drop(columns="like"), items=movies[movies.item_id.isin(case.known.item_id)]
        ),
        {},
    )
    for model in ("blend", "lfm", "user2vec"):
        if case.arrived is None:
            lists = fitted.recommend(case.wanted.index, model=model)
        else:
            lists = fitted.recommend_from(histories(case).drop(columns="like"), model=model)
        scores[model] = ndcg(lists, case.wanted)
    tops = fitted.recommend().item_id.value_counts()
    return pd.DataFrame(scores).assign(commonest=tops.iloc[0] / case.known.user_id.nunique())


def als(case):
    from implicit.als import AlternatingLeastSquares
    from threadpoolctl import threadpool_limits

    items = pd.Index(case.known.item_id.unique())

    def matrix(rows, users):
        rows = rows[rows.item_id.isin(items)]
        cells = users.get_indexer(rows.user_id), items.get_indexer(rows.item_id)
        return sp.csr_matrix((np.ones(len(rows), "f4"), cells), (len(users), len(items)))

    tested, own, scores = case.wanted.index, histories(case), {}
    likes = matrix(case.known[case.known.like], pd.Index(case.known.user_id.unique()))
    for weight, penalty in product([1, 2, 4, 10], [10, 25, 60, 150]):
        with threadpool_limits(1, "blas"):
            model = AlternatingLeastSquares(64, penalty, weight, random_state=0)
            model.fit(likes, show_progress=False)
            users = model.recalculate_user(np.arange(len(tested)), matrix(own[own.like], tested))
        tastes = users @ model.item_factors.T
        tastes[~users.any(axis=1)] = likes.sum(axis=0)
        tastes[matrix(own, tested).nonzero()] = -np.inf
        best = items[np.argsort(-tastes, axis=1)[:, :10].ravel()]
        lists = pd.DataFrame({"user_id": tested.repeat(10), "item_id": best})
        scores[weight, penalty] = ndcg(lists, case.wanted)
    return pd.DataFrame(scores)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=["ml-100k", "ml-latest-small", "ml-1m"])
    parser.add_argument(
        "--splits", nargs="*", default=["random", "taste", "quarter", "nightly", "fresh"]
    )
    parser.add_argument("--als", action="store_true")
    options = parser.parse_args()
    for name in options.sets:
        movies = files_of(name)[1].rows.to_pandas()
        for split, cases in cases_of(read(name)):
            if split in options.splits:
                scores = pd.concat(ours(case, movies) for case in cases)
                figures = {**scores.mean(), "error": scores.blend.sem()}
                if options.als:
                    figures["tuned ALS"] = pd.concat(map(als, cases)).mean().max()
                print(f"{Path(name).name}/{split}:", *(f"{k} {v:.3f} " for k, v in figures.items()))


if __name__ == "__main__":
    main()
