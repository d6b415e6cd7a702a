"""Arrays of positions and scores as Arrow columns of ids, ready for the database."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from recsys.compute.arrays import Floats, Ints, starts_of
from recsys.errors import BadModel


def ids_of(index: pd.Index) -> pa.Array:
    ids = pa.array(index, pa.int64() if index.dtype.kind == "i" else pa.string())
    return ids.combine_chunks() if isinstance(ids, pa.ChunkedArray) else ids


def list_columns(
    shape: Ints, **values: NDArray[Any] | tuple[pa.Array, Ints]
) -> dict[str, pa.Array]:
    """A list for each row, as long as that row of `shape` is without its padding.

    A value is rows × n numbers, or a pair: ids, and rows × n positions among them.
    """
    real = shape >= 0
    starts = starts_of(real.sum(axis=1))

    def entries(value: NDArray[Any] | tuple[pa.Array, Ints]) -> pa.Array:
        if not isinstance(value, tuple):
            return pa.array(value[real])
        places = value[1][real]
        return value[0].take(pa.array(places, mask=places < 0))

    return {name: pa.ListArray.from_arrays(starts, entries(v)) for name, v in values.items()}


def blob_column(rows: NDArray[Any]) -> pa.Array:
    """The bytes of each row of a matrix."""
    data, kind = pa.py_buffer(np.ascontiguousarray(rows)), pa.binary(rows.shape[1] * rows.itemsize)
    return pa.Array.from_buffers(kind, len(rows), [None, data]).cast(pa.binary())


def vector_column(vectors: Floats) -> pa.Array:
    if not np.isfinite(vectors).all():
        raise BadModel("A model gave a vector that holds NaN or ∞.")
    starts = np.arange(len(vectors) + 1, dtype=np.int32) * np.int32(vectors.shape[1])
    return pa.ListArray.from_arrays(starts, np.asarray(vectors, np.float32).ravel())
