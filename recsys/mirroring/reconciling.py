"""Writes the difference between a source's ratings and those that the mirror brought before."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.data.duplicates import take_one_per_pair
from recsys.data.ids import as_id_type
from recsys.dataset.coded import Coded
from recsys.db import merging
from recsys.db.merging import Tally
from recsys.db.transaction import Transaction
from recsys.mirroring import fingerprints, records
from recsys.mirroring.fingerprints import Listed, Numbers
from recsys.mirroring.source_rows import SourceRatings
from recsys.settings.section import IdType


@dataclass(frozen=True)
class Numbered:
    """One row for each pair, in order, with ids as places in `users` and `items`."""

    rows: pa.Table
    users: pa.Array
    items: pa.Array
    duplicates: int
    forgotten: int

    def spelled(self, places: Numbers | None = None) -> pa.Table:
        rows = self.rows if places is None else self.rows.take(places)
        for at, (name, ids) in enumerate({"user_id": self.users, "item_id": self.items}.items()):
            rows = rows.set_column(at, name, Coded(pa.chunked_array([ids]), rows[name]).as_column())
        return rows


def numbered(tx: Transaction, parts: list[SourceRatings], forgotten: frozenset[Any]) -> Numbered:
    """It empties `parts`, to free their memory."""
    types = tx.id_types
    users, user_places = _in_common([part.users for part in parts], types["user_id"], "user_id")
    items, item_places = _in_common([part.items for part in parts], types["item_id"], "item_id")
    rows = pa.concat_tables(part.values for part in parts)
    held = [rows.add_column(0, "user_id", user_places).add_column(1, "item_id", item_places)]
    parts.clear()
    del rows, user_places, item_places
    given, rows = len(held[0]), take_one_per_pair(held)
    distinct, gone = len(rows), pc.is_in(users, pa.array(forgotten, users.type))
    if pc.any(gone).as_py():
        rows = rows.filter(pc.invert(pc.take(gone, rows["user_id"])))
    return Numbered(rows, users, items, given - distinct, distinct - len(rows))


def take_over(tx: Transaction, given: Numbered, created: bool) -> Tally:
    """Make the table equal to the source, so that every row is the mirror's."""
    with records.claiming(tx, None):
        records.clear_ledger(tx, None)
        if created:
            tally = merging.first_ratings(tx, given.spelled())
        else:
            tally = merging.merge_ratings(tx, given.spelled(), True, delete=True)
        _extend(tx, given.users, _entries(tx, given)[0])
    return tally


def reconcile(tx: Transaction, given: Numbered, whole: bool) -> tuple[Tally, int]:
    """Also returns how many rows were the mirror's before.

    Unless `given` is the `whole` source, nothing is deleted, and a row has to beat the stored one.
    """
    scope = None if whole else given.users.to_pylist()
    with records.claiming(tx, scope) as (owners, things):
        listed, items = _entries(tx, given)
        users, logged, row_counts = _read_ledger(tx, given.users, scope)
        disowned = _numbered_pairs(pc.index_in(owners, users), pc.index_in(things, items))
        found = fingerprints.compare(listed, logged, disowned, len(users), len(items))

        gone = found.gone if whole else found.gone[:0]
        pairs = pa.table({"user_id": users.take(gone.users), "item_id": items.take(gone.codes)})
        deleted = merging.delete_ratings(tx, pairs)
        new, added = merging.offer_ratings(tx, given.spelled(found.new))
        changed, updated = merging.offer_ratings(tx, given.spelled(found.changed), overwrite=whole)

        ended = Listed.joined(found.void, gone, found.before[changed])
        toggled = Listed.joined(ended, listed[found.new[new]], listed[found.changed[changed]])
        left = found.held - _count(gone, users) + _count(listed[found.new[new]], users)
        due = (_count(toggled, users) > 0) & ((left == 0) | (row_counts >= fingerprints.MOST_ROWS))
        if due.any():  # A user who has left the source leaves the ledger too.
            records.clear_ledger(tx, users.filter(due).to_pylist())
            theirs = Listed.joined(logged[due[logged.users]], toggled[due[toggled.users]])
            toggled = Listed.joined(toggled[~due[toggled.users]], fingerprints.settled(theirs))
        _extend(tx, users, toggled)
    written = added.added + updated.added, added.changed + updated.changed
    return Tally(*written, len(listed) - sum(written), deleted), int(found.held.sum())


def _in_common(
    parts: Sequence[Coded], id_type: IdType, column: str
) -> tuple[pa.Array, pa.ChunkedArray]:
    """The ids of all sources in order, and the place of each row's among them."""
    typed = [as_id_type(part.distinct, id_type, column).combine_chunks() for part in parts]
    ids = pc.unique(pa.concat_arrays(typed)).sort()
    places = [pc.take(pc.index_in(t, ids), p.places) for t, p in zip(typed, parts, strict=True)]
    return ids, pa.chunked_array([chunk for part in places for chunk in part.chunks], pa.int32())


def _entries(tx: Transaction, given: Numbered) -> tuple[Listed, pa.Array]:
    """The ledger's entry for each row, and the items in the order of their codes."""
    items = records.coded_items(tx, given.items)
    codes = pc.take(pc.index_in(given.items, items), given.rows["item_id"]).to_numpy()
    return Listed(
        given.rows["user_id"].to_numpy(), fingerprints.entries_of(codes, given.rows)
    ), items


def _read_ledger(
    tx: Transaction, users: pa.Array, scope: Sequence[Any] | None
) -> tuple[pa.Array, Listed, Numbers]:
    """`users` and then those whom only the ledger has; its entries; and its rows for each user."""
    pa.default_memory_pool().release_unused()  # The driver cannot reuse what Arrow has freed.
    rows = records.read_ledger(tx, scope)
    users = pc.unique(pa.chunked_array([users, *rows["user_id"].chunks]))
    owners = pc.index_in(rows["user_id"], users).to_numpy()
    order = np.argsort(owners)
    logged = Listed.from_rows(owners[order], rows["entries"].chunk(0).take(order))
    return users, logged, np.bincount(owners, minlength=len(users))


def _numbered_pairs(users: pa.Array, codes: pa.Array) -> Listed:
    pairs = pa.table({"user": users, "code": codes}).drop_null().sort_by("user")
    return Listed(pairs["user"].to_numpy(), pairs["code"].to_numpy().astype(np.uint64) << 32)


def _count(listed: Listed, users: pa.Array) -> Numbers:
    return np.bincount(listed.users, minlength=len(users))


def _extend(tx: Transaction, users: pa.Array, listed: Listed) -> None:
    owners, entries = listed.as_rows()
    records.extend_ledger(tx, users.take(owners), entries)
