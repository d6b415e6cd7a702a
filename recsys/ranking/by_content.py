"""The nearest items of those that a run never trained on, and of which only content is known."""

import numpy as np

from recsys.compute.arrays import Flags, Floats, Ints
from recsys.compute.blocks import map_blocks, row_blocks
from recsys.ranking.groups import Groups
from recsys.ranking.likeness import DOUBT, UNTRIED
from recsys.ranking.lists import Lists
from recsys.search.dots import Dots
from recsys.search.shared import Shared
from recsys.search.shortlist import Excluded


def nearest_by_content(
    vectors: Floats,
    likes: Ints,
    popular: Shared,
    groups: Groups,
    blocked: Flags,
    rows: Ints,
    n: int,
) -> Lists:
    """For the items at these `rows`, among all. Popular items fill short lists, scored 0."""
    trust = UNTRIED + (1 - UNTRIED) * likes / (likes + DOUBT)
    index, filler = Dots(vectors * trust.astype(np.float32)[:, None]), groups.filler(popular)

    def nearest(own: Ints, depth: int) -> Lists:
        lists = Lists.of(index.best(vectors[own], themselves(own), depth), "content")
        lists.top_up(filler, themselves(own))
        return lists

    def themselves(own: Ints) -> Excluded:
        return Excluded(np.arange(len(own) + 1, dtype=np.int32), own, blocked)

    def varied(block: slice) -> Lists:
        own = rows[block]
        return groups.varied(
            nearest(own, n), lambda some, depth: nearest(own[some], depth), filler, themselves(own)
        )

    parts = [vars(part).values() for part in map_blocks(varied, row_blocks(len(rows), 512))]
    return Lists(*map(np.vstack, zip(*parts, strict=True)))
