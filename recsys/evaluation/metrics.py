"""How good lists are. docs/models.md defines each metric."""

from dataclasses import dataclass

import numpy as np

from recsys.compute.arrays import Doubles, Flags, Ints
from recsys.dataset.interactions import Interactions
from recsys.evaluation.holdout import Cases
from recsys.search.shortlist import NO_ITEM

# nDCG apart for users by how many ratings they had, from this many up.
ACTIVITY = {"ndcg_under_20": 0, "ndcg_20_to_99": 20, "ndcg_100_up": 100}
PUBLISHED = "published"  # the split of figures about the lists that users get


@dataclass(frozen=True)
class Metric:
    """A row of `run_metrics`."""

    model: str
    split: str
    metric: str
    k: int
    value: float
    error: float | None  # the standard error of the mean over users
    users: int


def ndcg(hits: Flags, wanted: Ints) -> Doubles:
    """For each user, from users × k hits and their number of held-out likes."""
    gains = 1 / np.log2(np.arange(2, hits.shape[1] + 2))
    scores: Doubles = hits @ gains / np.cumsum(gains)[np.minimum(wanted, len(gains)) - 1]
    return scores


def measure(model: str, split: str, items: Ints, cases: Cases, past: Interactions) -> list[Metric]:
    """Every metric of cases × k lists, from a model that was fitted on `past`."""
    hits, wanted, k = cases.hits(items), cases.wanted.sizes, items.shape[1]
    listed, found = items != NO_ITEM, hits.sum(axis=1)
    precisions = hits * hits.cumsum(axis=1) / np.arange(1, k + 1)
    bits = -np.log2(np.maximum(past.rating_counts, 1) / np.count_nonzero(past.sizes))
    by_user = {
        "precision": found / k,
        "recall": found / wanted,
        "ndcg": ndcg(hits, wanted),
        "hit_rate": (found > 0).astype(float),
        "map": precisions.sum(axis=1) / np.minimum(wanted, k),
        "novelty": (bits[items] * listed).sum(axis=1) / np.maximum(listed.sum(axis=1), 1),
    }
    bands = np.digitize(cases.history.sizes, list(ACTIVITY.values())) - 1
    by_user |= {name: by_user["ndcg"][bands == band] for band, name in enumerate(ACTIVITY)}
    coverage = len(np.unique(items[listed])) / len(past.items)
    return [
        *(
            Metric(model, split, name, k, float(v.mean()), standard_error(v), len(v))
            for name, v in by_user.items()
            if len(v)
        ),
        Metric(model, split, "coverage", k, coverage, None, len(cases)),
        *likeness(model, split, items),
    ]


def likeness(model: str, split: str, items: Ints) -> list[Metric]:
    """How far users × k lists are from being each user's own."""
    (users, k), listed = items.shape, items != NO_ITEM
    if users < 2:
        return []
    holders = np.bincount(items[listed], minlength=1)
    shared = ((holders[items] - 1) * listed).sum(axis=1) / (k * (users - 1))
    commonest = (items == holders.argmax()).any(axis=1).astype(float)
    return [
        # A mean over pairs of users has twice the error of the users' own means.
        Metric(model, split, "overlap", k, float(shared.mean()), standard_error(2 * shared), users),
        Metric(
            model, split, "commonest", k, float(commonest.mean()), standard_error(commonest), users
        ),
    ]


def of_published(model: str, items: Ints) -> list[Metric]:
    empty, (users, k) = (items[:, 0] == NO_ITEM).astype(float), items.shape
    share = Metric(model, PUBLISHED, "empty", k, float(empty.mean()), standard_error(empty), users)
    return [share, *likeness(model, PUBLISHED, items)]


def standard_error(values: Doubles) -> float | None:
    return float(values.std(ddof=1) / np.sqrt(len(values))) if len(values) > 1 else None


def clearly_better(these: Doubles, those: Doubles, errors: float) -> bool:
    """Whether the same users' scores rose by more than so many standard errors."""
    gains = these - those
    return len(gains) >= 20 and bool(gains.mean() > errors * (standard_error(gains) or 0))


def variety(items: Ints) -> float:
    """The number of equally common items that would be as varied as these lists."""
    counts = np.bincount(items[items != NO_ITEM])
    shares = counts[counts > 0] / max(counts.sum(), 1)
    return float(np.exp(-(shares * np.log(shares)).sum()))
