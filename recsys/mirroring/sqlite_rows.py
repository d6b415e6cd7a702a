"""Reads the rows of a SQLite source, in which any column may hold values of any type."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import pyarrow as pa

from recsys.mirroring.sqlite import ROWS_AT_ONCE


def as_table(cursor: Any, columns: list[str]) -> pa.Table:
    chunks: list[list[pa.Array]] = [[] for _ in columns]
    while rows := cursor.fetchmany(ROWS_AT_ONCE):
        for at, column in enumerate(chunks):
            column.append(_as_array([row[at] for row in rows]))
    return pa.table(list(map(_in_one_type, chunks)), columns)


def _as_array(values: Sequence[Any]) -> pa.Array:
    try:
        return pa.array(values)
    except (pa.ArrowInvalid, pa.ArrowTypeError):
        return pa.array([None if value is None else str(value) for value in values], pa.string())


def _in_one_type(chunks: list[pa.Array]) -> pa.ChunkedArray:
    types = {chunk.type for chunk in chunks} - {pa.null()}
    if len(types) == 1:
        shared = types.pop()
    elif types == {pa.int64(), pa.float64()}:
        with suppress(pa.ArrowInvalid):  # an integer that no float holds
            return pa.chunked_array([chunk.cast(pa.float64()) for chunk in chunks])
        shared = pa.string()
    else:
        shared = pa.binary() if pa.binary() in types else pa.string()
    if types:
        chunks = [c if c.type == pa.binary() else c.cast(pa.string()) for c in chunks]
    return pa.chunked_array([chunk.cast(shared) for chunk in chunks], shared)
