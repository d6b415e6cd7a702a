"""Dot products over more items than an exact search of each against all can afford."""

from typing import Any

import numpy as np

from recsys.compute.arrays import Floats, Ints
from recsys.search.dots import Dots
from recsys.search.shortlist import NO_ITEM, Excluded, Shortlist, best_of

WANTED_RECALL = 0.95
ROWS_SAMPLED = 500


class Cells:
    """faiss sorts the vectors into cells, and a query visits only the nearest few: as many as
    it takes for a sample of queries to find WANTED_RECALL of what an exact search does."""

    def __init__(self, exact: Dots, queries: Floats, n: int) -> None:
        import faiss

        self.items = np.flatnonzero(exact.vectors.any(axis=1)).astype(np.int32)
        vectors, cells = exact.vectors[self.items], int(np.sqrt(len(self.items)))
        made: Any = faiss.index_factory(
            vectors.shape[1], f"IVF{cells},Flat", faiss.METRIC_INNER_PRODUCT
        )
        self.index = made
        self.index.cp.min_points_per_centroid, self.index.cp.max_points_per_centroid = 1, 64
        self.index.train(vectors)
        self.index.add(vectors)

        sample = queries[np.random.default_rng(0).permutation(len(queries))[:ROWS_SAMPLED]]
        starts, unblocked = np.zeros(len(sample) + 1, np.int32), np.zeros(len(exact.vectors), bool)
        nothing = Excluded(starts, np.empty(0, np.int32), unblocked)
        truth = exact.best(sample, nothing, n).items
        while True:
            found = (truth[:, :, None] == self.best(sample, nothing, n).items[:, None, :]).any(2)
            self.recall = float(found[truth != NO_ITEM].mean())
            if self.recall >= WANTED_RECALL or self.index.nprobe >= cells:
                break
            self.index.nprobe = min(cells, self.index.nprobe * 3 // 2 + 1)

    def best(self, query: Floats, excluded: Excluded, n: int) -> Shortlist:
        """For queries that exclude few items each. Blocked ones should have no vector."""
        import faiss

        faiss.omp_set_num_threads(1)  # for this thread
        sizes, asking = np.diff(excluded.starts), query.any(axis=1)
        width = n + int(sizes.max(initial=0))
        scores = np.zeros((len(query), width), np.float32)
        items: Ints = np.zeros((len(query), width), np.int32)
        scores[asking], places = self.index.search(query[asking], width)
        items[asking] = self.items[places]  # a place of −1 has a score far below 0
        rows = np.repeat(np.arange(len(query)), sizes)
        barred, columns = np.nonzero(items[rows] == excluded.columns[:, None])
        scores[rows[barred], columns] = 0
        return best_of(scores, items, n, floor=0)
