"""How like one item is to another: by taste as far as its likes tell, and otherwise by content."""

import numpy as np

from recsys.compute.arrays import Flags, Floats, Ints, unit
from recsys.models.reasons import REASONS
from recsys.ranking.blend import Blend
from recsys.ranking.lists import Lists
from recsys.search.approximate import Cells
from recsys.search.dots import Dots, dots_of_pairs
from recsys.search.shortlist import Excluded, Shortlist

FEWEST_LIKES = 3  # with fewer, an item's direction is chance
WELL_KNOWN = 15  # likes, from which taste alone finds an item's neighbours
MOST_PAIRS = 10**10  # for an exact search; a tenth of that with content, whose vectors are longer
DOUBT = 5  # a neighbour's cosine by taste is multiplied by likes / (likes + DOUBT)
UNTRIED = 0.8  # and its cosine by content by at least this


class Likeness:
    """A vector here is the part for taste, and then the part for content."""

    def __init__(self, blend: Blend, likes: Ints, blocked: Flags, wanted: Ints, n: int) -> None:
        taste, nothing = blend.main_vectors, np.zeros((len(likes), 1), np.float32)
        taste = nothing if taste is None else unit(taste) * (likes >= FEWEST_LIKES)[:, None]
        content = nothing if blend.content is None else blend.content.looks
        known = np.minimum(likes / WELL_KNOWN, 1) * taste.any(axis=1)
        share = np.where(content.any(axis=1), known, 1).astype(np.float32)[:, None]
        trust = (likes / (likes + DOUBT)).astype(np.float32)[:, None]
        self._width = taste.shape[1]
        self._queries = np.hstack([share * taste, (1 - share) * content])
        items = np.hstack([trust * taste, (UNTRIED + (1 - UNTRIED) * trust) * content])
        items[blocked] = 0
        self._items, self._mixed = items, share[:, 0] < 1
        plain, mixed = (wanted[self._mixed[wanted] == flag] for flag in (False, True))
        self._searches = {
            flag: _search(items[:, :width], self._queries[rows, :width], n, flag)
            for flag, rows, width in ((False, plain, self._width), (True, mixed, None))
            if len(rows)
        }
        self.recall = min((getattr(s, "recall", 1.0) for s in self._searches.values()), default=1.0)

    def nearest(self, rows: Ints, excluded: Excluded, n: int) -> Lists:
        """Of `wanted` rows. The reason is the part that adds more."""
        lists = Lists.of(Shortlist.empty(len(rows), n), "taste")
        for mixed, search in self._searches.items():
            own = self._mixed[rows] == mixed
            queries = (self._queries[rows] * own[:, None])[:, : None if mixed else self._width]
            best = search.best(queries, excluded, n)
            lists.items[own], lists.scores[own] = best.items[own], best.scores[own]
        queries = self._queries[rows]
        queries[:, : self._width] = 0
        starts = np.arange(len(rows) + 1, dtype=np.int32) * np.int32(n)
        by_content = dots_of_pairs(starts, lists.items.ravel(), queries, self._items)
        lists.reasons[2 * by_content.reshape(-1, n) > lists.scores] = REASONS.index("content")
        return lists


def _search(items: Floats, queries: Floats, n: int, mixed: bool) -> Dots | Cells:
    exact, asking = Dots(items), queries[queries.any(axis=1)]
    if len(asking) * int(items.any(axis=1).sum()) > MOST_PAIRS / (10 if mixed else 1):
        return Cells(exact, asking, n)
    return exact
