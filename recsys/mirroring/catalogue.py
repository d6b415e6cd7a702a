"""Writes what differs in the source's items, categories and blocked items."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import pyarrow as pa
import sqlalchemy as sa

from recsys.data.items import DETAILS
from recsys.db.merging import Tally, category_pairs, delete_rows, merge
from recsys.db.transaction import Transaction

UNLISTED = "not in source.items"  # the reason in `blocked_items`
NULLABLE = DETAILS | {"reason": pa.string()}
Row = tuple[Any, ...]
Rows = dict[Row, Row]  # the values for each key


class _Table:
    """A table about items as it is stored, and which of its rows the mirror brought."""

    def __init__(self, tx: Transaction, name: str, values: Sequence[str] = ()) -> None:
        self.tx, self.table, self.values = tx, tx.tables[name], values
        self.keys, record = self.table.primary_key.columns.keys(), tx.tables.mirror_catalogue.c
        stored = tx.sql.execute(sa.select(*self.table.c[*self.keys, *values])).all()
        self.stored: Rows = {row[: len(self.keys)]: row[len(self.keys) :] for row in stored}
        brought = sa.select(*record[*self.keys]).where(record.table_name == name)
        self.brought = set(map(tuple, tx.sql.execute(brought).all()))

    def rows_of(self, given: pa.Table) -> Rows:
        """The last row for each key."""
        rows = zip(*(given[name].to_pylist() for name in (*self.keys, *self.values)), strict=True)
        return {row[: len(self.keys)]: row[len(self.keys) :] for row in rows}

    def write(self, given: Rows, replace: bool) -> Tally:
        """Delete only rows that the mirror brought. With `replace`, all rows count as those."""
        tx, record = self.tx, self.tx.tables.mirror_catalogue
        others = set() if replace else self.stored.keys() - self.brought
        gone = self.stored.keys() - others - given.keys()
        differing = [key + row for key, row in given.items() if self.stored.get(key) != row]
        deleted = delete_rows(tx, self.table, _as_table(gone, self.keys))
        written = merge(tx, self.table, _as_table(differing, [*self.keys, *self.values]))

        def recorded(keys: Collection[Row]) -> pa.Table:
            rows = [(self.table.name, *key, "")[:3] for key in keys]  # "" is for no category
            return _as_table(rows, ["table_name", "item_id", "category"])

        delete_rows(tx, record, recorded(self.brought - given.keys()))
        merge(tx, record, recorded(given.keys() - others - self.brought))
        unchanged = len(given) - written.added - written.changed
        return Tally(written.added, written.changed, unchanged, deleted)


def write_catalogue(
    tx: Transaction, given: Mapping[str, pa.Table], replace: bool, trained: Collection[Any] | None
) -> dict[str, Tally]:
    """`given` has the rows of the sections that were read. If a run is about to start, `trained`
    are the items that have ratings. Returns the tallies of "items", "categories" and "blocked"."""
    tallies, blocked = {}, _Table(tx, "blocked_items", ["reason"])
    unlisted = {key for key in blocked.brought if blocked.stored.get(key) == (UNLISTED,)}
    had_unlisted = bool(unlisted)
    if (rows := given.get("source.items")) is not None:
        described = [name for name in rows.column_names if name not in ("item_id", "categories")]
        items = _Table(tx, "items", described)
        listed = items.rows_of(rows)
        tallies["items"] = items.write(listed, replace)
        if trained is not None:
            unlisted = {(item,) for item in trained} | (items.stored.keys() - items.brought)
        elif tx.runs.is_training():  # That run has not written its items yet.
            unlisted |= items.stored.keys()
        unlisted = (unlisted | _items_of_runs(tx)) - listed.keys()
    elif not (tx.settings.source and tx.settings.source.items):
        unlisted = set()

    if pairs := [category_pairs(t) for t in given.values() if "categories" in t.column_names]:
        categories = _Table(tx, "item_categories")
        tallies["categories"] = categories.write(
            categories.rows_of(pa.concat_tables(pairs)), replace
        )

    rows = given.get("source.blocked")
    if rows is not None or unlisted or had_unlisted:
        own = blocked.stored.keys() - blocked.brought
        wanted = _blocked_by_source(blocked, rows) | dict.fromkeys(unlisted - own, (UNLISTED,))
        tallies["blocked"] = blocked.write(wanted, replace=False)  # One's own may be a takedown.
    return tallies


def _blocked_by_source(blocked: _Table, rows: pa.Table | None) -> Rows:
    """Without a section, what an earlier one blocked stays. Without a column, so do the reasons."""
    kept = {key: reason for key, reason in blocked.stored.items() if reason != (UNLISTED,)}
    if rows is None:
        return {key: kept[key] for key in blocked.brought & kept.keys()}
    if "title" in rows.column_names:  # The rules for items have read the reason as a title.
        return blocked.rows_of(rows.rename_columns({"title": "reason"}))
    return {(item,): kept.get((item,), (None,)) for item in rows["item_id"].to_pylist()}


def _items_of_runs(tx: Transaction) -> set[Row]:
    """Those that a kept run could list, and that the mirror does not hold in `items`."""
    item, record = tx.tables.run_items.c.item_id, tx.tables.mirror_catalogue.c
    ours = sa.select(record.item_id).where(record.table_name == "items")
    return set(map(tuple, tx.sql.execute(sa.except_(sa.select(item), ours)).all()))


def _as_table(rows: Collection[Row], names: Sequence[str]) -> pa.Table:
    columns = (pa.array([row[at] for row in rows], NULLABLE.get(n)) for at, n in enumerate(names))
    return pa.table(list(columns), list(names))
