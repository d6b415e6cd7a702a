"""Names for the array types that pass between the parts."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float32]
Doubles: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int32]
Seconds: TypeAlias = NDArray[np.uint32]
Flags: TypeAlias = NDArray[np.bool_]


def unit(vectors: Floats) -> Floats:
    """Scale each row to length 1. A row of zeros stays as it is."""
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))[:, None]
    scaled: Floats = vectors / np.maximum(lengths, np.float32(1e-12))
    return scaled


def aligned_zeros(rows: int, columns: int) -> Floats:
    """A matrix that starts on a cache line, so that a vector load never straddles two."""
    room = np.zeros(rows * columns + 16, np.float32)
    first = -room.ctypes.data % 64 // 4
    return room[first : first + rows * columns].reshape(rows, columns)


def aligned(matrix: NDArray[np.floating]) -> Floats:
    copy = aligned_zeros(*matrix.shape)
    copy[:] = matrix
    return copy


def starts_of(sizes: NDArray[np.integer]) -> Ints:
    """Where each of consecutive groups starts, and where the last one ends."""
    starts = np.zeros(len(sizes) + 1, np.int32)
    np.cumsum(sizes, out=starts[1:])
    return starts


def ranges(first: NDArray[np.integer], sizes: NDArray[np.integer]) -> Ints:
    """`first[k], first[k] + 1, …`, `sizes[k]` long, for each k in turn."""
    starts = starts_of(sizes)
    shifts = np.repeat((first - starts[:-1]).astype(np.int32), sizes)
    return np.arange(starts[-1], dtype=np.int32) + shifts


def among_rows(items: Ints, starts: NDArray[np.integer], columns: Ints) -> Flags:
    """Which of rows × k `items` are in the same row of a sparse matrix."""
    rows = np.arange(len(items), dtype=np.int64) << 32
    held = np.sort(np.append(np.repeat(rows, np.diff(starts)) + columns, np.iinfo(np.int64).max))
    sought = rows[:, None] + items
    return np.asarray(held[np.searchsorted(held, sought)] == sought)
