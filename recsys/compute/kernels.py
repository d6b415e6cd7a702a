"""The one way that a kernel is compiled: free of the GIL, and cached on disk."""

import os
import stat
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., object])

# Sums may be reordered, so that they vectorise. NaN and infinity keep their meaning.
OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract", "nsz"}}


def kernel(function: Function) -> Function:
    try:
        return cast(Function, numba.njit(cache=True, **OPTIONS)(function))
    except RuntimeError:  # neither the package's folder nor the home directory is writable
        folder = _private_folder()
        numba.config.CACHE_DIR = str(folder or "")
        return cast(Function, numba.njit(cache=folder is not None, **OPTIONS)(function))


def inlined(function: Function) -> Function:
    """A part of other kernels. numba misses edits to it from another file's cache."""
    return cast(Function, numba.njit(inline="always", **OPTIONS)(function))


def _private_folder() -> Path | None:
    """A lasting temporary folder, if nobody else can write to it: the cache holds code."""
    try:
        folder = Path(tempfile.gettempdir(), f"recsys-cache-{os.getuid()}")
        folder.mkdir(mode=0o700, exist_ok=True)
        found = folder.lstat()
    except OSError:
        return None
    private = found.st_uid == os.getuid() and found.st_mode == stat.S_IFDIR | 0o700
    return folder if private else None
