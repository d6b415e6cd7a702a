"""Rows in the binary format of COPY: a count of fields, then the fields."""

import binascii
from collections.abc import Iterator
from itertools import groupby
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa
from numpy.typing import NDArray

from recsys.db.bulk import Batch
from recsys.db.postgres.forms import YEAR_2000, form_of

HEADER, TRAILER = b"PGCOPY\n\xff\r\n\0" + bytes(8), b"\xff\xff"
NULL = b"\xff\xff\xff\xff"
ROWS_AT_ONCE = 1 << 15  # so that they are laid out within the processor's cache


def pack(table: sa.Table, rows: pa.Table) -> Iterator[Batch]:
    names = rows.column_names
    target = f"{table.name} ({', '.join(names)})"
    for first in range(0, len(rows), ROWS_AT_ONCE):
        part = rows.slice(first, ROWS_AT_ONCE)
        columns = [(part[name].combine_chunks(), table.c[name].type) for name in names]
        # A run of fixed-width columns is laid out in one pass, with the count before the first.
        pieces, head = [], len(names).to_bytes(2)
        for fixed, run in groupby(columns, _is_fixed):
            if fixed:
                pieces.append(_fixed_fields(list(run), head))
            else:
                pieces += [head, *(_fields(*column) for column in run)]
            head = b""
        yield target, memoryview(_bytes_of(_join(*pieces) if len(pieces) > 1 else pieces[0]))


def _fields(values: pa.Array, kind: Any) -> pa.Array:
    """Each value after its length in bytes; a length of −1 is null."""
    if isinstance(kind, sa.ARRAY):
        fields = _array_fields(values, kind.item_type)
    elif form_of(kind).layout is None:
        data = values.cast(pa.binary()).fill_null(b"")
        fields = _join(_binary(pc.binary_length(data).to_numpy().astype(">i4")), data)
    else:
        fields = _fixed_fields([(values, kind)])
    return pc.if_else(values.is_valid(), fields, NULL) if values.null_count else fields


def _is_fixed(column: tuple[pa.Array, Any]) -> bool:
    values, kind = column
    return not (values.null_count or isinstance(kind, sa.ARRAY) or form_of(kind).layout is None)


def _fixed_fields(columns: list[tuple[pa.Array, Any]], head: bytes = b"") -> pa.Array:
    """For each row: `head`, then the fields. A null is written as a zero."""
    layouts = [[("length", ">i4"), ("value", form_of(kind).layout)] for _, kind in columns]
    parts: list[Any] = [(str(k), layout) for k, layout in enumerate(layouts)]
    rows = np.empty(len(columns[0][0]), [("head", "u1", len(head)), *parts])
    rows["head"] = list(head)
    for k, (values, kind) in enumerate(columns):
        field = rows[str(k)]
        field["length"], field["value"] = field["value"].itemsize, _numbers(values, kind)
    return _binary(rows)


def _numbers(values: pa.Array, kind: Any) -> NDArray[Any]:
    if isinstance(kind, sa.Uuid):
        text = values.cast(pa.string()).fill_null("0" * 32)
        digits = _bytes_of(text).to_pybytes().replace(b"-", b"")
        return np.frombuffer(binascii.unhexlify(digits), "V16")
    if isinstance(kind, sa.DateTime):
        return np.asarray(pc.subtract(values.cast(pa.int64()).fill_null(0), YEAR_2000))
    return np.asarray(values.fill_null(pa.scalar(0).cast(values.type)))


def _array_fields(lists: pa.Array, kind: Any) -> pa.Array:
    entries = _fields(lists.flatten(), kind)
    starts = lists.offsets.to_numpy()
    edges = _offsets(entries)[starts - starts[0]]
    body = pa.Array.from_buffers(
        pa.binary(), len(lists), [None, pa.py_buffer(edges), entries.buffers()[2]]
    )
    # Length; dimensions; whether nulls may follow; the entries' type; their number; first index.
    head = np.tile(np.array([0, 1, 1, form_of(kind).oid, 0, 1], ">i4"), (len(lists), 1))
    head[:, 0], head[:, 4] = 20 + np.diff(edges), np.diff(starts)
    return _join(_binary(head), body)


def _binary(rows: NDArray[Any]) -> pa.Array:
    """The bytes of each row."""
    width = rows.itemsize * int(np.prod(rows.shape[1:]))
    offsets = np.arange(len(rows) + 1, dtype=np.int32) * np.int32(width)
    data = pa.py_buffer(np.ascontiguousarray(rows).view(np.uint8))
    return pa.Array.from_buffers(pa.binary(), len(rows), [None, pa.py_buffer(offsets), data])


def _join(*parts: pa.Array | bytes) -> pa.Array:
    return pc.binary_join_element_wise(*parts, b"")


def _offsets(values: pa.Array) -> NDArray[np.int32]:
    return np.frombuffer(values.buffers()[1], np.int32, len(values) + 1, 4 * values.offset)


def _bytes_of(values: pa.Array) -> pa.Buffer:
    offsets = _offsets(values)
    return (values.buffers()[2] or pa.py_buffer(b""))[int(offsets[0]) : int(offsets[-1])]
