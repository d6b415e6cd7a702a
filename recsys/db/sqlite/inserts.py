"""Rows as INSERT statements. Each takes many, since its own cost is several times a row's."""

import json
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa

from recsys.db.bulk import Batch

ROWS_AT_ONCE = 1 << 17
ROWS_IN_A_STATEMENT = 256


class Insert(NamedTuple):
    key: list[Any]  # of the list that it holds; empty for plain rows
    statement: str
    parameters: list[Any]


def pack(table: sa.Table, rows: pa.Table) -> Iterator[Batch]:
    ranked = "position" in table.c and "position" not in rows.column_names
    for first in range(0, len(rows), ROWS_AT_ONCE):
        part = rows.slice(first, ROWS_AT_ONCE)
        yield table.name, list(_lists(table, part) if ranked else _plain(table, part))


def insert(driver: Any, inserts: Iterable[Insert]) -> None:
    """Runs them in the order of the key, since appending rows is fastest."""
    cursor = driver.cursor()
    for _, statement, parameters in sorted(inserts, key=attrgetter("key")):
        cursor.execute(statement, parameters)


def _plain(table: sa.Table, rows: pa.Table) -> Iterator[Insert]:
    cells, names = np.empty(rows.shape, object), tuple(rows.column_names)
    for place, column in enumerate(rows.columns):
        _fill(cells[:, place], column.combine_chunks())
    for first in range(0, len(cells), ROWS_IN_A_STATEMENT):
        some = cells[first : first + ROWS_IN_A_STATEMENT]
        yield Insert([], _statement(table.name, (), names, len(some)), some.ravel().tolist())


def _lists(table: sa.Table, rows: pa.Table) -> Iterator[Insert]:
    """A row for each entry of a list. One statement takes a list, and binds the rest only once."""
    lists = tuple(f.name for f in rows.schema if pa.types.is_list(f.type))
    shared = tuple(c.name for c in table.c if c.name in set(rows.column_names) - set(lists))
    lengths = pc.list_value_length(rows[lists[0]]).to_numpy()
    for length in np.unique(lengths[lengths > 0]).tolist():
        alike = rows.filter(lengths == length)
        cells = np.empty((len(alike), len(shared) + length * len(lists)), object)
        for place, name in enumerate(shared):
            _fill(cells[:, place], alike[name].combine_chunks())
        for place, name in enumerate(lists):
            entries = cells[:, len(shared) + place :: len(lists)]
            _fill(entries, alike[name].combine_chunks().flatten())
        statement = _statement(table.name, shared, lists, length)
        yield from (Insert(own[: len(shared)], statement, own) for own in cells.tolist())


@lru_cache(256)
def _statement(table: str, shared: Sequence[str], own: Sequence[str], rows: int) -> str:
    """Rows that have `shared` columns are a list's, and get their positions.

    OR FAIL spares a journal for the statement: an error undoes the whole transaction anyway.
    """
    names, marks = [*shared, *own], [f"?{k + 1}" for k in range(len(shared))] + ["?"] * len(own)
    row = ", ".join(marks)
    values = (f"({row}, {k + 1})" if shared else f"({row})" for k in range(rows))
    columns = ", ".join([*names, "position"] if shared else names)
    return f"INSERT OR FAIL INTO {table} ({columns}) VALUES {', '.join(values)}"


def _fill(cells: np.ndarray, values: pa.Array) -> None:
    """Fills the cells with Python's own values, since sqlite3 stores NumPy's numbers as blobs."""
    if values.type == pa.list_(pa.string()):
        values = pa.array(map(json.dumps, values.to_pylist()), pa.string())
    elif pa.types.is_list(values.type):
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
