"""The one way that a kernel is compiled: free of the GIL, and cached on disk."""

from collections.abc import Callable
from typing import TypeVar, cast

import numba

from recsys.compute.kernel_cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., object])

# Sums may be reordered, so that they vectorise. NaN and infinity keep their meaning.
OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract", "nsz"}}


def kernel(function: Function) -> Function:
    compiled = numba.njit(**OPTIONS)(function)
    compiled._cache = KernelCache(function, __file__)  # where `cache=True` would put numba's own
    return cast(Function, compiled)


def inlined(function: Function) -> Function:
    """A part of other kernels."""
    return cast(Function, numba.njit(inline="always", **OPTIONS)(function))
