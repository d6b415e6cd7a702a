"""Dot products over more items than an exact search of each against all can afford."""

import numpy as np

from recsys.compute.arrays import Floats, Ints, starts_of
from recsys.search.dots import ITEMS_AT_ONCE, Dots, _search
from recsys.search.kmeans import nearest, settled_centres
from recsys.search.products import panels_of
from recsys.search.shortlist import NO_ITEM, Excluded, Shortlist, best_of

WANTED_RECALL = 0.95
ROWS_SAMPLED = 500
POINTS_FOR_A_CENTRE = 64


class Cells:
    """The vectors are sorted into cells, and a query visits only the nearest few: as many as
    it takes for a sample of queries to find WANTED_RECALL of what an exact search does."""

    def __init__(self, exact: Dots, queries: Floats, n: int) -> None:
        random = np.random.default_rng(0)
        items = np.flatnonzero(exact.vectors.any(axis=1)).astype(np.int32)
        count = int(np.sqrt(len(items)))
        points = exact.vectors[random.permutation(items)[: POINTS_FOR_A_CENTRE * count]]
        self.centres = settled_centres(points, points[:count])
        cells = nearest(exact.vectors[items], self.centres)
        self.order = items[np.argsort(cells, kind="stable")]
        self.place = np.full(exact.width, -1, np.int32)
        self.place[self.order] = np.arange(len(items))
        # A part is as much of a cell as one call of the search takes: cell, first place, vectors.
        self.parts: list[tuple[int, int, Ints, Floats]] = []
        starts = starts_of(np.bincount(cells, minlength=count)).tolist()
        for cell in range(count):
            for first in range(starts[cell], starts[cell + 1], ITEMS_AT_ONCE):
                own = self.order[first : min(first + ITEMS_AT_ONCE, starts[cell + 1])]
                self.parts.append((cell, first, own, panels_of(exact.vectors, own)))

        sample = queries[random.permutation(len(queries))[:ROWS_SAMPLED]]
        none, unblocked = np.zeros(len(sample) + 1, np.int32), np.zeros(exact.width, bool)
        nothing = Excluded(none, np.empty(0, np.int32), unblocked)
        truth = exact.best(sample, nothing, n).items
        self.visits = 1
        while True:
            found = (truth[:, :, None] == self.best(sample, nothing, n).items[:, None, :]).any(2)
            self.recall = float(found[truth != NO_ITEM].mean())
            if self.recall >= WANTED_RECALL or self.visits >= count:
                break
            self.visits = min(count, self.visits * 3 // 2 + 1)

    def best(self, query: Floats, excluded: Excluded, n: int) -> Shortlist:
        """Blocked items should have no vector."""
        best, query = Shortlist.empty(len(query), n), np.ascontiguousarray(query)
        asking = np.flatnonzero(query.any(axis=1)).astype(np.int32)
        closeness = query[asking] @ self.centres.T
        cells = np.tile(np.arange(len(self.centres), dtype=np.int32), (len(asking), 1))
        visited = best_of(closeness, cells, self.visits).items.ravel()
        visitors = asking[np.argsort(visited, kind="stable") // self.visits]
        starts = starts_of(np.bincount(visited, minlength=len(self.centres))).tolist()
        places, blocked = self.place[excluded.columns], np.empty(0, np.intp)
        for cell, first, labels, panels in self.parts:
            if len(users := visitors[starts[cell] : starts[cell + 1]]):
                _search(
                    query, users, panels, labels, blocked, first,
                    excluded.starts, places, best.items, best.scores,
                )  # fmt: skip
        return best
