"""Each item's nearest items."""

import numpy as np
import scipy.sparse as sp

from recsys.compute.arrays import Flags, Ints, starts_of
from recsys.compute.blocks import map_blocks, row_blocks
from recsys.dataset.catalogue import Catalogue
from recsys.models.reasons import REASONS
from recsys.ranking.blend import Blend
from recsys.ranking.by_category import TRACE, popular_by_category
from recsys.ranking.likeness import Likeness
from recsys.ranking.lists import Lists
from recsys.search.shared import Shared
from recsys.search.shortlist import NO_ITEM, Excluded
from recsys.search.sums import Sums


def similar_items(
    blend: Blend,
    likes: Ints,
    catalogue: Catalogue,
    blocked: Flags,
    n: int,
    items: Ints | None = None,
) -> tuple[Lists, float]:
    """For `items`, or all. By likeness; then the popular items of the item's categories; then
    those of all. Only a likeness has a score above 0.

    Also returns the share of the true neighbours that the search finds: 1 where it is exact.
    """
    wanted = np.arange(len(likes), dtype=np.int32) if items is None else items
    popular, groups = blend.popular.index, blend.groups
    likeness = Likeness(blend, likes, blocked, wanted, n)
    by_category = Sums(_category_favourites(catalogue, popular, blocked, 5 * n))

    filler = groups.filler(popular) if groups and groups.matter else None

    def varied(block: slice) -> Lists:
        rows = wanted[block]
        lists, own = nearest(rows, n), _excluding(rows[:, None], blocked)
        if groups is None:
            return lists
        return groups.varied(lists, lambda some, more: nearest(rows[some], more), filler, own)

    def nearest(rows: Ints, n: int) -> Lists:
        own = rows[:, None]
        lists = likeness.nearest(rows, _excluding(own, blocked), n)
        empty = lists.items == NO_ITEM
        short = np.flatnonzero(empty[:, -1])
        taken = _excluding(np.hstack([own, lists.items])[short], blocked)
        more = by_category.best(catalogue.categories[rows[short]], taken, n).items
        lists.items[empty] = more[empty[short, ::-1]]
        lists.reasons[empty] = REASONS.index("category")
        lists.top_up(popular, _excluding(own, blocked))
        lists.scores[empty] = 0
        return lists

    parts = [
        vars(part).values()
        for part in map_blocks(varied, row_blocks(len(wanted), 1024) or [slice(0)])
    ]
    return Lists(*map(np.vstack, zip(*parts, strict=True))), likeness.recall


def _excluding(items: Ints, blocked: Flags) -> Excluded:
    real = items != NO_ITEM
    return Excluded(starts_of(real.sum(axis=1)), items[real], blocked)


def _category_favourites(
    catalogue: Catalogue, popular: Shared, blocked: Flags, n: int
) -> sp.csr_array:
    """categories × items. The fourth root lets one more shared category beat mere fame, and a
    small category says more than a large one."""
    best = popular_by_category(catalogue, popular.scores, blocked, n)
    real = best.items != NO_ITEM
    rarity = np.log1p(len(blocked) / np.maximum(catalogue.categories.sum(axis=0), 1))
    values = (best.scores + TRACE) ** 0.25 * rarity[:, None]
    parts = values[real], best.items[real], starts_of(real.sum(axis=1))
    return sp.csr_array(parts, (len(real), len(blocked)))
