"""Fitted models as plain arrays and JSON. Nothing is pickled, and loading runs no constructor."""

import dataclasses
import io
import json
import pkgutil
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from recsys.errors import BadModel

STORABLE = "arrays of numbers, sparse matrices, id indexes, numbers, text and frozen dataclasses"


def pack(value: Any) -> bytes:
    """`.npy` records: first a JSON description, then each array. What is shared is stored once."""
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
            case None | bool() | int() | float() | str():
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
                name = f"{type(value).__module__}:{type(value).__qualname__}"
                fields = {f.name: add(getattr(value, f.name)) for f in dataclasses.fields(value)}
                return ["dataclass", name, fields]
        raise BadModel(
            f"A {type(value).__name__} cannot be stored. A scorer must be a frozen dataclass"
            f" of {STORABLE}."
        )

    add(value)
    stream = io.BytesIO()
    for array in (np.frombuffer(json.dumps(nodes).encode(), np.uint8), *arrays):
        np.save(stream, array, allow_pickle=False)
    return stream.getvalue()


def unpack(data: bytes) -> Any:
    stream, values = io.BytesIO(data), list[Any]()
    for node in json.loads(np.load(stream).tobytes()):  # parts come before what holds them
        match node:
            case ["plain", value]:
                pass
            case ["array", _]:
                value = np.load(stream)
            case ["index", ids, dtype]:
                value = pd.Index(ids, dtype=dtype)
            case ["tuple", parts]:
                value = tuple(values[part] for part in parts)
            case ["mapping", pairs]:
                value = {values[key]: values[part] for key, part in pairs}
            case ["sparse", parts, shape]:
                value = sp.csr_array(values[parts], tuple(shape))
            case ["dataclass", name, fields]:
                value = object.__new__(_dataclass(name, set(fields)))
                for field, part in fields.items():
                    object.__setattr__(value, field, values[part])
        values.append(value)
    return values[-1]


def _dataclass(name: str, fields: set[str]) -> Any:
    advice = "Make it importable here, or run `recsys train`."
    try:
        found = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise BadModel(f"A stored model needs {name}: {error}. {advice}") from None
    if not dataclasses.is_dataclass(found) or fields != {f.name for f in dataclasses.fields(found)}:
        raise BadModel(f"{name} has changed since a run stored it. Run `recsys train`.")
    return found
