"""Rows as INSERT statements. Each takes many, since its own cost is several times a row's."""

from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa

from recsys.db.bulk import Batch

ROWS_AT_ONCE = 1 << 17
ROWS_IN_A_STATEMENT = 256


def pack(table: sa.Table, rows: pa.Table) -> Iterator[Batch]:
    ranked = "position" in table.c and "position" not in rows.column_names
    for first in range(0, len(rows), ROWS_AT_ONCE):
        yield from (_lists if ranked else _plain)(table.name, rows.slice(first, ROWS_AT_ONCE))


def _plain(table: str, rows: pa.Table) -> Iterator[Batch]:
    head = f"INSERT INTO {table} ({', '.join(rows.column_names)}) VALUES "
    marks, cells = f"({', '.join('?' * rows.num_columns)})", np.empty(rows.shape, object)
    for place, column in enumerate(rows.columns):
        _fill(cells[:, place], column.combine_chunks())
    whole = len(cells) - len(cells) % ROWS_IN_A_STATEMENT
    many = cells[:whole].reshape(-1, ROWS_IN_A_STATEMENT * rows.num_columns)
    yield head + ", ".join([marks] * ROWS_IN_A_STATEMENT), many.tolist()
    yield head + marks, cells[whole:].tolist()


def _lists(table: str, rows: pa.Table) -> Iterator[Batch]:
    """A row for each entry of a list. One statement takes a list, whose key is bound only once."""
    lists = tuple(f.name for f in rows.schema if pa.types.is_list(f.type))
    keys = tuple(name for name in rows.column_names if name not in lists)
    lengths = pc.list_value_length(rows[lists[0]]).to_numpy()
    for length in np.unique(lengths[lengths > 0]).tolist():
        alike = rows.filter(lengths == length)
        cells = np.empty((len(alike), len(keys) + length * len(lists)), object)
        for place, name in enumerate(keys):
            _fill(cells[:, place], alike[name].combine_chunks())
        for place, name in enumerate(lists):
            entries = cells[:, len(keys) + place :: len(lists)]
            _fill(entries, alike[name].combine_chunks().flatten())
        yield _list_statement(table, keys, lists, length), cells.tolist()


@lru_cache(256)
def _list_statement(table: str, keys: Sequence[str], lists: Sequence[str], length: int) -> str:
    key, entry = ", ".join(f"?{k + 1}" for k in range(len(keys))), ", ?" * len(lists)
    rows = ", ".join(f"({key}, {position + 1}{entry})" for position in range(length))
    return f"INSERT INTO {table} ({', '.join([*keys, 'position', *lists])}) VALUES {rows}"


def _fill(cells: np.ndarray, values: pa.Array) -> None:
    """With Python's own numbers: sqlite3 stores NumPy's as blobs."""
    if pa.types.is_list(values.type):
        numbers = pc.binary_join(values.cast(pa.list_(pa.string())), ",")
        values = pc.binary_join_element_wise("[", numbers, "]", "")
    elif pa.types.is_timestamp(values.type):
        text = pc.utf8_replace_slice(values.cast(pa.timestamp("us")).cast(pa.string()), 10, 11, "T")
        values = pc.binary_join_element_wise(pc.replace_substring(text, ".000000", ""), "Z", "")
    elif pa.types.is_boolean(values.type):
        values = values.cast(pa.int8())
    present = values.drop_null().to_numpy(zero_copy_only=False)
    if values.null_count:
        cells[np.asarray(values.is_valid()).reshape(cells.shape)] = present
    else:
        cells[:] = present.reshape(cells.shape)
