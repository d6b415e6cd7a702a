"""Fitted models as bytes, and back.

The bytes are `.npy` records, first a JSON description and then each array, and a CRC-32 of them.
Anyone who can write the database can write them. So nothing is pickled, reading imports no module
and runs no constructor, and a class is found only among those that the caller passes.
"""

import dataclasses
import io
import json
import re
import zlib
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from recsys.compute.validation import demand
from recsys.errors import BadModel

STORABLE = "arrays of numbers, sparse matrices, id indexes, numbers, text and frozen dataclasses"
PLAIN = type(None), bool, int, float, str


def pack(value: Any, tag_of: Callable[[type], str]) -> bytes:
    """What is shared is stored once. Parts come before what holds them."""
    arrays: list[np.ndarray] = []
    nodes: list[Any] = []
    seen: dict[int, tuple[int, Any]] = {}

    def add(value: Any) -> int:
        if id(value) not in seen:
            nodes.append(describe(value))
            seen[id(value)] = len(nodes) - 1, value  # held, so that its id is not used again
        return seen[id(value)][0]

    def describe(value: Any) -> list[Any]:
        match value:
            case np.generic():
                return ["plain", value.item()]
            case _ if isinstance(value, PLAIN):
                return ["plain", value]
            case np.ndarray() if not value.dtype.hasobject:
                arrays.append(value)
                return ["array", len(arrays) - 1]
            case pd.Index():
                return ["index", value.tolist(), str(value.dtype)]
            case tuple() | list():
                return ["tuple", [add(part) for part in value]]
            case Mapping():
                return ["mapping", [[add(key), add(part)] for key, part in value.items()]]
            case _ if sp.issparse(value):
                rows = value.tocsr()
                return ["sparse", add((rows.data, rows.indices, rows.indptr)), rows.shape]
            case _ if dataclasses.is_dataclass(value) and not isinstance(value, type):
                fields = {f.name: add(getattr(value, f.name)) for f in dataclasses.fields(value)}
                return ["dataclass", tag_of(type(value)), fields]
        raise BadModel(
            f"A {type(value).__name__} cannot be stored. A scorer must be a frozen dataclass"
            f" of {STORABLE}."
        )

    add(value)
    stream = io.BytesIO()
    for array in (np.frombuffer(json.dumps(nodes).encode(), np.uint8), *arrays):
        np.save(stream, array, allow_pickle=False)
    stream.write(zlib.crc32(stream.getbuffer()).to_bytes(4))
    return stream.getvalue()


def unpack(data: bytes, class_of: Callable[[str], Any]) -> list[Any]:
    """Every value that was packed, the outermost last. Damage may raise any exception."""
    whole = zlib.crc32(memoryview(data)[:-4]).to_bytes(4) == data[-4:]
    demand(whole, "they are cut short or altered")
    stream, values = io.BytesIO(data), list[Any]()
    for node in json.loads(np.lib.format.read_array(stream).tobytes()):
        match node:
            case ["plain", value] if isinstance(value, PLAIN):
                pass
            case ["array", _]:
                value = np.lib.format.read_array(stream)
            case ["index", list(ids), dtype] if re.fullmatch(r"[A-Za-z]+\d*", dtype):
                value = pd.Index(ids, dtype=dtype)
            case ["tuple", parts]:
                value = tuple(values[part] for part in parts)
            case ["mapping", pairs]:
                value = {_key(values[key]): values[part] for key, part in pairs}
            case ["sparse", parts, shape]:
                value = _sparse(shape, *values[parts])
            case ["dataclass", str(tag), fields]:
                value = _filled(class_of(tag), {name: values[at] for name, at in fields.items()})
            case _:
                raise ValueError("a part is of no known kind")
        values.append(value)
    return values


def _key(key: Any) -> Any:
    """Hashing tuples that share their parts can take exponential time."""
    parts = key if isinstance(key, tuple) else [key]
    demand(not any(isinstance(part, tuple) for part in parts), "a key is a nested tuple")
    return key


def _sparse(shape: Any, data: Any, columns: Any, starts: Any) -> sp.csr_array:
    demand(
        all(type(part) is np.ndarray for part in (data, columns, starts)), "a matrix has no rows"
    )
    demand(columns.dtype.kind == starts.dtype.kind == "i", "an index is no integer")
    in_order = starts[0] == 0 and (starts[:-1] <= starts[1:]).all() and starts[-1] <= len(columns)
    within = not len(columns) or (columns.min() >= 0 and columns.max() < shape[1])
    demand(in_order and within, "an index is out of range")
    return sp.csr_array((data, columns, starts), tuple(shape))


def _filled(kind: Any, fields: Mapping[str, Any]) -> Any:
    if fields.keys() != {field.name for field in dataclasses.fields(kind)}:
        raise ValueError(f"the fields of {kind.__name__} have changed")
    value = object.__new__(kind)
    for name, part in fields.items():
        object.__setattr__(value, name, part)
    return value
