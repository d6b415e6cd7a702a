"""Checks of what a stored run holds. Kernels test no bounds, so nothing unchecked may reach one."""

from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

LARGEST = 1e15  # so that products of two stay finite in float32


def demand(holds: object, what: str) -> None:
    if not holds:
        raise ValueError(what)


def check_array(value: Any, *shape: int | None, dtype: type = np.float32) -> None:
    """None in `shape` stands for any length from 1."""
    demand(type(value) is np.ndarray and value.dtype == dtype, f"an array is not {dtype.__name__}")
    fits = value.ndim == len(shape) and all(
        found == wanted or (wanted is None and found > 0)
        for found, wanted in zip(value.shape, shape, strict=True)
    )
    demand(fits and value.flags.c_contiguous, f"an array has the shape {value.shape}")
    if value.dtype.kind == "f":
        least, most = value.min(initial=0), value.max(initial=0)
        demand(least > -LARGEST and most < LARGEST, "an array holds NaN or a huge number")


def check_sparse(value: Any, rows: int, columns: int | None) -> None:
    """Its indices were checked against its own shape when it was read."""
    demand(type(value) is sp.csr_array, "a matrix is not sparse")
    demand(
        value.shape == (rows, columns or value.shape[1]), f"a matrix has the shape {value.shape}"
    )
    check_array(value.data, value.nnz)


def check_ids(value: Any) -> None:
    demand(isinstance(value, pd.Index) and value.is_unique, "ids are missing or repeated")


def check_number(value: Any, least: float, most: float = LARGEST, whole: bool = False) -> None:
    kinds = (int,) if whole else (int, float)
    demand(type(value) in kinds and least <= value <= most, "a number is out of range")
