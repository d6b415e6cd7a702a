"""Products of sparse matrices, of which only each row's largest entries are ever stored."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from recsys.compute.arrays import Ints, starts_of
from recsys.compute.blocks import map_blocks, row_blocks
from recsys.search.shortlist import NO_ITEM, Excluded
from recsys.search.sums import Sums


def strongest(left: Any, right: Any, depths: Ints, of_items: bool = True) -> sp.csr_array:
    """Of each row of `left @ right`, the largest `depths[row]` entries above 0, largest first.

    Where the rows are items, none is linked to itself.
    """
    left, sums = sp.csr_array(left), Sums(sp.csr_array(right))
    depths = np.where(np.diff(left.indptr) > 0, depths, 0)
    nothing = np.zeros(sums.width, bool)

    def search(rows: Ints) -> tuple[Any, Any, Any]:
        itself = Excluded(np.arange(len(rows) + 1, dtype=np.int32), rows, nothing)
        excluded = itself if of_items else Excluded.only(nothing, len(rows))
        best = sums.best(left[rows], excluded, depths[rows[0]])
        real = best.items != NO_ITEM
        return best.scores[real], best.items[real], real.sum(axis=1)

    groups = [np.flatnonzero(depths == d).astype(np.int32) for d in np.unique(depths[depths > 0])]
    blocks = [rows[block] for rows in groups for block in row_blocks(len(rows), 2048)]
    if not blocks:
        return sp.csr_array((len(depths), sums.width), dtype=np.float32)
    scores, items, sizes = map(np.concatenate, zip(*map_blocks(search, blocks), strict=True))
    places = np.full(len(depths), len(sizes))  # an empty last row stands for those not searched
    places[np.concatenate(blocks)] = np.arange(len(sizes))
    parts = scores, items, starts_of(np.append(sizes, 0))
    return sp.csr_array(parts, (len(sizes) + 1, sums.width))[places]


def largest(matrix: Any, depth: int) -> sp.csr_array:
    """Of each row, its largest entries."""
    rows = matrix.shape[0]
    identity = sp.eye_array(rows, dtype=np.float32)
    return strongest(identity, matrix, np.full(rows, depth, np.int32), of_items=False)


def scaled(
    matrix: Any, rows: NDArray[Any] | None = None, columns: NDArray[Any] | None = None
) -> sp.csr_array:
    """Each entry times a factor for its row, and one for its column."""
    plain = sp.csr_array(matrix)
    values = plain.data.astype(np.float32)
    if rows is not None:
        values *= np.repeat(rows, np.diff(plain.indptr))
    if columns is not None:
        values *= columns[plain.indices]
    return sp.csr_array((values, plain.indices.copy(), plain.indptr.copy()), plain.shape)
