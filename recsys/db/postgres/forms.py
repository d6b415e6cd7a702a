"""How the values of each type travel in Postgres's binary format."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa

YEAR_2000 = 946_684_800_000_000  # Postgres counts microseconds from there


@dataclass(frozen=True)
class Form:
    oid: int
    send: str  # the function that gives a value's bytes
    layout: str | None  # of those bytes, where they have a fixed one
    kind: pa.DataType
    null: str | None = None  # a value that means no more than a null, and can stand for one


FORMS = {
    "bool": Form(16, "boolsend", "?", pa.bool_()),
    "int2": Form(21, "int2send", ">i2", pa.int16()),
    "int4": Form(23, "int4send", ">i4", pa.int32()),
    "int8": Form(20, "int8send", ">i8", pa.int64()),
    "float4": Form(700, "float4send", ">f4", pa.float32(), "NaN"),
    "float8": Form(701, "float8send", ">f8", pa.float64(), "NaN"),
    "timestamp": Form(1114, "timestamp_send", ">i8", pa.timestamp("us"), "-infinity"),
    "timestamptz": Form(1184, "timestamptz_send", ">i8", pa.timestamp("us", "UTC"), "-infinity"),
    "uuid": Form(2950, "uuid_send", "V16", pa.binary(16)),
    "bytea": Form(17, "byteasend", None, pa.binary()),
    "text": Form(25, "textsend", None, pa.string()),
}
_DECLARED = {
    sa.Boolean: "bool", sa.SmallInteger: "int2", sa.BigInteger: "int8", sa.Integer: "int4",
    sa.REAL: "float4", sa.Double: "float8", sa.DateTime: "timestamptz", sa.Uuid: "uuid",
    sa.LargeBinary: "bytea", sa.Text: "text",
}  # fmt: skip


def form_of(kind: Any) -> Form:
    """The form for the type of a column of our own tables."""
    return next(FORMS[name] for base, name in _DECLARED.items() if isinstance(kind, base))


def gathered(value: str, form: Form) -> str:
    """An aggregate of a whole column, which spares the server a message for every row.

    It leaves out nulls, unless the form has a value to stand for them.
    """
    value = f"coalesce({value}, '{form.null}')" if form.null else value
    between = "NULL" if form.layout else "decode('00', 'hex')"  # text holds no NUL
    return f"string_agg({form.send}({value}), {between})"


def values_in(answers: Sequence[bytes | None], form: Form) -> pa.Array:
    """The values that some `gathered` aggregates hold. NaN and an infinite time are null."""
    pieces = [answer for answer in answers if answer is not None]
    if form.layout is None:
        return pc.split_pattern(pa.array(pieces, pa.binary()), b"\0").flatten().cast(form.kind)
    layout = np.dtype(form.layout)
    parts = [np.frombuffer(piece, layout) for piece in [b"", *pieces]]
    values = np.concatenate(parts, dtype=layout.newbyteorder("="))
    if form.kind == pa.binary(16):
        return pa.Array.from_buffers(form.kind, len(values), [None, pa.py_buffer(values)])
    if not pa.types.is_timestamp(form.kind):
        return pa.array(values, from_pandas=True)
    limits = np.iinfo(np.int64)
    endless = (values == limits.min) | (values == limits.max)
    values += YEAR_2000
    return pa.array(values, form.kind, endless if endless.any() else None)
