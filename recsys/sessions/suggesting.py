"""`recommend_for_items` in memory: the same sum of votes as in SQL. Items are positions."""

from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd

from recsys.compute.arrays import Flags, Ints
from recsys.models.reasons import REASONS
from recsys.ranking.groups import Groups
from recsys.ranking.lists import Lists
from recsys.search.shared import Shared
from recsys.search.shortlist import NO_ITEM, Excluded, Shortlist
from recsys.sessions.links import MOST_GIVEN, Links

POOL, POOL_MORE = 3, 10  # for each place and in all: the items among which groups are spread


def suggest(
    given: Ints,
    n: int,
    links: Links | None,
    similar_to: Callable[[Ints], Lists],
    own: Lists | None,
    popular: Shared,
    barred: Flags,
    groups: Groups | None = None,
) -> Lists:
    """One list, for known items, oldest first, and the user who has the list `own`."""
    given, barred = pd.unique(given[::-1]), barred.copy()
    barred[given] = True
    varied = groups if groups and groups.matter else None
    depth = POOL * n + POOL_MORE if varied else n
    lists = Lists.of(Shortlist.empty(1, 2 * depth if varied else n), "popular")
    if parts := [*_votes(given[:MOST_GIVEN], links, similar_to, own)]:
        votes = pd.concat(parts).sort_values("score", ascending=False, kind="stable")
        votes = votes[(votes["item"] != NO_ITEM) & ~barred[votes["item"]]]
        ways = {"score": "sum", "taste": "sum", "reason": "first", "because": "first"}
        best = votes.groupby("item", as_index=False).agg(ways)
        best["score"] *= 1 + best.pop("taste")
        best = best.sort_values("score", ascending=False, kind="stable")[:depth]
        for part, column in zip(vars(lists).values(), best, strict=True):
            part[0, : len(best)] = best[column]
    popular.top_up(lists.items, Excluded.only(barred, 1))
    return varied.first(lists, n)[0] if varied else lists


def _votes(
    given: Ints, links: Links | None, similar_to: Callable[[Ints], Lists], own: Lists | None
) -> Iterator[pd.DataFrame]:
    """`given` is newest first."""

    def frame(*columns: object) -> pd.DataFrame:
        names = "item", "score", "taste", "reason", "because"
        return pd.DataFrame(dict(zip(names, columns, strict=True)))

    unlinked = given
    if links is not None:
        rows = links.links[given].tocoo()
        scores = rows.data.astype(np.float64) * links.weights()[rows.row]
        yield frame(rows.col, scores, 0.0, REASONS.index("together"), given[rows.row])
        unlinked = np.delete(given, rows.row)
    if len(unlinked):
        near = similar_to(unlinked)
        scores = 0.3 * near.scores.astype(np.float64) + 0.01 / np.arange(1, near.items.shape[1] + 1)
        because = np.where(near.scores > 0, unlinked[:, None], NO_ITEM)
        yield frame(near.items.ravel(), scores.ravel(), 0.0, near.reasons.ravel(), because.ravel())
    if own is not None:
        taste = 5 / (5 + np.arange(1, own.items.shape[1] + 1))
        yield frame(own.items[0], taste / 50, taste, own.reasons[0], own.because[0])
