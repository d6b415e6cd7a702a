"""Keeps compiled kernels on disk.

numba's own cache looks only at a kernel's own file, so it misses a change in what the kernel
calls. It also ignores a folder that it cannot write, such as that of a container image.
"""

import hashlib
import inspect
import os
import pickle
import stat
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import CodeType
from typing import Any

import numba
import numpy as np
from numba.core import caching, compiler, serialize
from numba.core.runtime import rtsys
from propcache import cached_property

from recsys.errors import CannotWrite
from recsys.outputs import written


class KernelCache(caching.NullCache):  # type: ignore[misc]
    """One file for each signature and processor. It is read from the first folder that has it,
    and written to the first that takes it."""

    def __init__(self, function: Callable[..., object], options_file: str) -> None:
        self.function, self.options_file = function, options_file
        self.source = Path(inspect.getfile(function))

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)  # all that compiled code needs of a tenth of a second's set-up
        for folder in self._folders():
            with suppress(OSError, EOFError, pickle.UnpicklingError):
                saved = (folder / self._file_name(signature, context.codegen())).read_bytes()
                return compiler.CompileResult._rebuild(context, *pickle.loads(saved))
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.library.has_dynamic_globals:  # addresses that hold only in this process
            return
        for folder in self._folders():
            with suppress(OSError, CannotWrite):
                folder.mkdir(parents=True, exist_ok=True)
                with written(folder / self._file_name(signature, result.codegen)) as draft:
                    draft.write_bytes(serialize.dumps(result._reduce()))
                for older in folder.glob(f"{self._name}.*.kernel"):
                    if self._version not in older.name:
                        older.unlink()
                return

    def _file_name(self, signature: Any, codegen: Any) -> str:
        return f"{self._name}.{self._version}.{_digest(signature, codegen.magic_tuple())}.kernel"

    @cached_property
    def _name(self) -> str:
        """Installations that share a folder keep their kernels apart."""
        return f"{self.source.stem}.{self.function.__name__}.{_digest(self.source, sys.prefix)}"

    @cached_property
    def _version(self) -> str:
        """Found at the first call, when the parts that follow the kernel in its file exist."""
        tools = sys.version, numba.__version__, _file_digest(self.options_file)
        return _digest(*tools, *_ingredients(self.function, set()))

    def _folders(self) -> Iterator[Path]:
        if numba.config.CACHE_DIR:
            yield Path(numba.config.CACHE_DIR)
        yield self.source.parent / "__pycache__"
        with suppress(RuntimeError):  # the user has no home directory
            yield Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "recsys")
        with suppress(OSError):
            # The files are code, so nobody else may be able to write this folder.
            folder = Path(tempfile.gettempdir(), f"recsys-cache-{os.getuid()}")
            folder.mkdir(mode=0o700, exist_ok=True)
            found = folder.lstat()
            if found.st_uid == os.getuid() and found.st_mode == stat.S_IFDIR | 0o700:
                yield folder


def _ingredients(function: Any, seen: set[Any]) -> Iterator[object]:
    """The files and the constants of a function, and of all that it calls."""
    seen.add(function)
    yield _file_digest(inspect.getfile(function))
    names = _names(function.__code__)
    scopes = [function.__globals__]
    for scope in scopes:
        for value in (scope[name] for name in names if name in scope):
            part = getattr(value, "py_func", None) or getattr(value, "_defn", value)
            if inspect.ismodule(part) and _is_own(part.__name__, function):
                scopes += [] if any(vars(part) is known for known in scopes) else [vars(part)]
            elif inspect.isfunction(part) and _is_own(part.__module__, function):
                yield from () if part in seen else _ingredients(part, seen)
            elif isinstance(part, int | float | str | tuple | np.generic | np.ndarray):
                yield pickle.dumps(part)


def _is_own(module: str, function: Any) -> bool:
    return module.partition(".")[0] in ("recsys", function.__module__.partition(".")[0])


def _names(code: CodeType) -> list[str]:
    inner = (constant for constant in code.co_consts if isinstance(constant, CodeType))
    return [*code.co_names, *(name for part in inner for name in _names(part))]


@cache
def _file_digest(path: str) -> str:
    return _digest(Path(path).read_bytes())


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]
