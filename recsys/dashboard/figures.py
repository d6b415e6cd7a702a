"""The figures that describe a run's lists. docs/dashboards.md defines each."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from recsys.compute.arrays import Flags, Ints
from recsys.dataset.catalogue import Catalogue
from recsys.dataset.interactions import Interactions, places_of
from recsys.dataset.kinds import KINDS, RATING
from recsys.evaluation.holdout import Cases, of_pairs
from recsys.models.reasons import REASONS
from recsys.ranking.request import Exclusions
from recsys.search.shared import Shared
from recsys.search.shortlist import NO_ITEM

TOP = 10
BANDS = {"Head": 1, "Middle": 20, "Tail": 100}  # where each ends, in percent of the items
MOST_CATEGORIES = 30
MOST_EXCESSIVE = 10  # of those, kept for being over-recommended, however small they are

Counts = NDArray[np.integer]
Stored = Mapping[Any, Sequence[Any]]  # a list of item ids for each user id


@dataclass(frozen=True)
class Mix:
    """A row of `run_mixes`."""

    facet: str
    name: str
    entries: int
    items: int | None = None
    likes: int | None = None


def mixes(
    shown: Counts, reasons: Counts, ratings: Interactions, catalogue: Catalogue
) -> Iterator[Mix]:
    """From the number of list entries for each item, and for each reason."""
    for reason, count in zip(REASONS, reasons, strict=True):
        if count:
            yield Mix("reason", reason, int(count))

    per_item = np.column_stack([shown, np.ones_like(shown), ratings.like_counts]).astype(np.int64)
    by_fame = np.argsort(-ratings.rating_counts, kind="stable")
    ends = [-(-percent * len(shown) // 100) for percent in BANDS.values()]
    for band, items in zip(BANDS, np.split(by_fame, ends[:-1]), strict=True):
        yield Mix("popularity", band, *per_item[items].sum(axis=0).tolist())

    totals = catalogue.categories.T.astype(np.int64) @ per_item
    shares = totals / np.maximum(per_item.sum(axis=0), 1)
    sizes, excess = np.maximum(shares[:, 0], shares[:, 2]), shares[:, 0] - shares[:, 2]
    excessive = np.argsort(-excess, kind="stable")[:MOST_EXCESSIVE]
    sizes[excessive[excess[excessive] > 0]] = np.inf
    for place in np.argsort(-sizes, kind="stable")[:MOST_CATEGORIES]:
        yield Mix("category", catalogue.category_names[place], *totals[place].tolist())


def kinds_of(ratings: Interactions) -> Iterator[Mix]:
    """The rows of each kind, those of guests too."""
    counts = np.zeros(RATING + 1, np.int64)
    for log in ratings.and_guests:
        if log.kinds is None:
            counts[RATING] += len(log)
        else:
            counts += [np.count_nonzero(log.kinds == kind) for kind in range(len(counts))]
    for name, count in zip([*KINDS, "rating"], counts.tolist(), strict=True):
        if count:
            yield Mix("kind", name, count)


def as_positions(stored: Stored, users: pd.Index, items: pd.Index) -> tuple[Ints, Flags]:
    """users × TOP positions among `items`, and which of the users have a list at all."""
    lists = [stored.get(user, ()) for user in users.tolist()]
    sizes = np.fromiter(map(len, lists), np.int32, len(lists))
    places = places_of(items, pd.Index(list(chain.from_iterable(lists)), items.dtype))
    tops = np.full((len(users), TOP), NO_ITEM, np.int32)
    tops[np.arange(TOP) < sizes[:, None]] = places  # NO_ITEM for one that is gone
    return tops, sizes > 0


def changed(now: Ints, before: Ints) -> float | None:
    """The share of the entries of users × n lists that the same users did not have before."""
    listed = now != NO_ITEM
    stayed = (now[:, :, None] == before[:, None, :]).any(axis=2)
    return float((~stayed)[listed].mean()) if listed.any() else None


def new_reach(new: Ints, shown: Counts, tops: Sequence[Ints]) -> dict[str, float]:
    """Of the items at the places `new`. `tops` are blocks of some users' top 10s."""
    reached = [np.isin(block, new).any(axis=1) for block in tops]
    return {
        "new_items": len(new),
        "new_items_recommended": int(np.count_nonzero(shown[new])),
        "new_entries": int(shown[new].sum()),
        "new_user_share": float(np.concatenate(reached).mean()) if reached else 0,
    }


def active_since(ratings: Interactions, moment: int) -> Ints:
    """The users with a rating dated after `moment`."""
    return np.flatnonzero(ratings.times[ratings.starts[1:] - 1] > moment).astype(np.int32)


def outcome(
    history: Interactions, moment: int, tops: Ints, popular: pd.Index, repeats: bool
) -> dict[str, int]:
    """How many of the likes after `moment` were in users × n `tops`, and in the popular list.

    The popular list gets the same help as ours: it skips what the user had rated by then.
    `history` is the log, since a pair has only the time of its last event. What neither list may
    hold, such as a second purchase without `repeats`, is not counted.
    """
    later = history.times > moment
    past, since = history.keep(~later), history.keep(later).pairs
    owners, known = np.arange(len(tops), dtype=np.int32), past.over(popular)
    likes = of_pairs(Cases(past, since.keep(since.liked), owners), repeats).wanted
    rivals = np.full_like(tops, NO_ITEM)
    Shared(-np.arange(len(popular), dtype=np.float32)).top_up(
        rivals, Exclusions.of(popular, repeats=repeats).for_users(known)
    )
    return {
        "users": int(np.count_nonzero(likes.sizes)),
        "likes": len(likes),
        "hits": int(Cases(history, likes, owners).hits(tops).sum()),
        "popular_hits": int(Cases(known, likes.over(popular), owners).hits(rivals).sum()),
    }
