"""The one way that a kernel is compiled: free of the GIL, and cached on disk."""

import os
import stat
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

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


@intrinsic  # type: ignore[untyped-decorator]
def prefetch(_: Any, matrix: Any, row: Any) -> Any:
    """In a kernel: start fetching the first 256 bytes of a matrix's row into the cache."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        array = context.make_array(matrix)(context, builder, arguments[0])
        position = context.cast(builder, arguments[1], row, numba.intp)
        offset = builder.mul(position, builder.extract_value(array.strides, 0))
        start = builder.gep(builder.bitcast(array.data, cgutils.voidptr_t), [offset])
        word = cgutils.int32_t
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
        hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for line in range(0, 256, 64):  # for reading, kept in all caches, as data
            builder.call(hint, [builder.gep(start, [word(line)]), word(0), word(3), word(1)])

    return numba.void(matrix, row), generate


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
