"""Cuts each category into cells of like items, so that a reader need score only the best few."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from recsys.compute.arrays import Floats, Ints, starts_of
from recsys.pages.profiles import CONTENT, TASTE, ItemProfiles, Vectors

WHOLE = 600  # a reader scores all of a category of up to this many items
# A popular item is the best for many, and would be lost in a large cell's mean. So the largest
# cell is given for each band of a category's popular order, with the band's end.
BANDS = (60, 4), (300, 12), (1500, 32)
LARGEST = 96
ROUNDS = 2  # of 2-means, at each cut


@dataclass(frozen=True)
class Cells:
    categories: Ints  # of each cell
    members: sp.csr_array  # cells × items
    means: ItemProfiles

    @classmethod
    def of(cls, items: ItemProfiles, categories: sp.csr_array, popularity: Floats) -> "Cells":
        """`categories` is items × categories."""
        vectors = items.taste.numbers(), items.content.numbers()
        points = np.hstack([part / max(_usual_length(part), 1e-12) for part in vectors])
        order = np.argsort(-popularity, kind="stable").astype(np.int32)
        ranked = sp.csr_array(categories[order].T.tocsr())
        owners, cells = [], [order[:0]]
        for category, own in enumerate(np.split(order[ranked.indices], ranked.indptr[1:-1])):
            for band, largest in _bands(own, int(np.sum(popularity[own] > 0))):
                for cell in _cut(band, points, largest):
                    owners.append(category)
                    cells.append(cell)
        sizes = np.array([len(cell) for cell in cells[1:]], np.int32)
        parts = np.repeat(1 / sizes, sizes), np.concatenate(cells), starts_of(sizes)
        members = sp.csr_array(parts, (len(sizes), len(order)), dtype=np.float32)
        means = ItemProfiles(
            Vectors.of(members @ vectors[0], TASTE),
            Vectors.of(members @ vectors[1], CONTENT),
            np.rint(members @ items.terms).astype(np.uint8),
        )
        return cls(np.array(owners, np.int32), members, means)


def _usual_length(vectors: Floats) -> float:
    return float(np.sqrt(np.einsum("ij,ij", vectors, vectors) / max(len(vectors), 1)))


def _bands(ranked: Ints, liked: int) -> Iterator[tuple[Ints, int]]:
    first = 0
    for end, largest in BANDS if len(ranked) > WHOLE // 2 else ():
        yield ranked[first : min(end, liked)], largest
        first = min(end, liked)
    yield ranked[first:], LARGEST


def _cut(items: Ints, points: Floats, largest: int) -> Iterator[Ints]:
    """Halves them again and again, across the direction in which they differ most."""
    if len(items) <= largest:
        yield from [items] * bool(len(items))
        return
    own = points[items]
    own -= own.mean(axis=0)
    along = own @ own[0]
    for _ in range(ROUNDS):
        along = own @ (np.sign(along) @ own)
    order = np.argsort(along, kind="stable")
    cells = -(-len(items) // largest)
    for half in np.split(order, [len(items) * (cells // 2) // cells]):
        yield from _cut(items[np.sort(half)], points, largest)
