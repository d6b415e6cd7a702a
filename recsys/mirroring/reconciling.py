"""Writes the difference between a source's ratings and those that the mirror brought before."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa

from recsys.data.duplicates import take_one_per_pair
from recsys.data.ids import as_id_type
from recsys.dataset.coded import Coded
from recsys.db import merging
from recsys.db.merging import Tally
from recsys.db.transaction import Transaction
from recsys.mirroring import fingerprints, records
from recsys.mirroring.fingerprints import Fingerprints, Numbers
from recsys.mirroring.source_rows import SourceRatings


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

    def in_order(column: str, each: list[Coded]) -> tuple[pa.Array, pa.ChunkedArray]:
        kind = tx.id_types[column]
        ids = Coded.sorted(*(Coded(as_id_type(c.distinct, kind, column), c.places) for c in each))
        return ids.distinct.combine_chunks(), ids.places

    users, user_places = in_order("user_id", [part.users for part in parts])
    items, item_places = in_order("item_id", [part.items for part in parts])
    rows = pa.concat_tables(part.values for part in parts)
    held = [rows.add_column(0, "user_id", user_places).add_column(1, "item_id", item_places)]
    parts.clear()
    del rows, user_places, item_places
    given, rows = len(held[0]), take_one_per_pair(held)
    distinct, gone = len(rows), pc.is_in(users, pa.array(forgotten, users.type))
    if pc.any(gone).as_py():
        rows = rows.filter(pc.invert(pc.take(gone, rows["user_id"])))
    return Numbered(rows, users, items, given - distinct, distinct - len(rows))


def claim_all(tx: Transaction, given: Numbered, write: Callable[[pa.Table], Tally]) -> Tally:
    """`write` makes the table equal to the source. Every row is then the mirror's."""
    with records.writing_as_mirror(tx, None):
        records.clear_fingerprints(tx, None)
        tally = write(given.spelled())
        _extend(tx, given.users, _entries(tx, given)[0])
    return tally


def reconcile(tx: Transaction, given: Numbered, whole: bool) -> tuple[Tally, int]:
    """Also returns how many rows were the mirror's before.

    Unless `given` is the `whole` source, nothing is deleted, and a row has to beat the stored one.
    """
    scope = None if whole else given.users.to_pylist()
    if whole:
        records.compress_logged_pages(tx)
    with records.writing_as_mirror(tx, scope) as (owners, things):
        prints, items = _entries(tx, given)
        users, recorded, row_counts = _recorded(tx, given.users, scope)
        disowned = _numbered_pairs(pc.index_in(owners, users), pc.index_in(things, items))
        found = fingerprints.compare(prints, recorded, disowned, len(users), len(items))

        gone = found.gone if whole else found.gone[:0]
        pairs = pa.table({"user_id": users.take(gone.users), "item_id": items.take(gone.codes)})
        deleted = merging.delete_ratings(tx, pairs)
        new, added = merging.offer_ratings(tx, given.spelled(found.new))
        if whole:
            changed = np.ones(len(found.changed), bool)
            updated = merging.merge_ratings(tx, given.spelled(found.changed), overwrite=True)
        else:
            changed, updated = merging.offer_ratings(tx, given.spelled(found.changed))

        ended = Fingerprints.joined(found.void, gone, found.before[changed])
        toggled = Fingerprints.joined(ended, prints[found.new[new]], prints[found.changed[changed]])
        left = found.held - _count(gone, users) + _count(prints[found.new[new]], users)
        due = (_count(toggled, users) > 0) & ((left == 0) | (row_counts >= fingerprints.MOST_ROWS))
        if due.any():  # A user who has left the source leaves the record too.
            records.clear_fingerprints(tx, users.filter(due).to_pylist())
            theirs = Fingerprints.joined(recorded[due[recorded.users]], toggled[due[toggled.users]])
            toggled = Fingerprints.joined(
                toggled[~due[toggled.users]], fingerprints.settled(theirs)
            )
        _extend(tx, users, toggled)
    written = added.added + updated.added, added.changed + updated.changed
    return Tally(*written, len(prints) - sum(written), deleted), int(found.held.sum())


def rated_items(tx: Transaction, given: Numbered | None) -> list[Any]:
    """After a whole mirror of `given`. Counting ratings is far faster than listing items."""
    ratings = tx.tables.ratings
    if given and tx.sql.scalar(sa.select(sa.func.count()).select_from(ratings)) == len(given.rows):
        return list(given.items.to_pylist())
    return list(tx.sql.scalars(sa.select(ratings.c.item_id).distinct()))


def _entries(tx: Transaction, given: Numbered) -> tuple[Fingerprints, pa.Array]:
    """The fingerprint of each row, and the items in the order of their codes."""
    items = records.coded_items(tx, given.items)
    codes = pc.take(pc.index_in(given.items, items), given.rows["item_id"]).to_numpy()
    entries = fingerprints.entries_of(codes, given.rows)
    return Fingerprints(given.rows["user_id"].to_numpy(), entries), items


def _recorded(
    tx: Transaction, users: pa.Array, scope: Sequence[Any] | None
) -> tuple[pa.Array, Fingerprints, Numbers]:
    """Returns `users` followed by the other recorded ones, the recorded fingerprints, and how many
    rows of the record each user has."""
    pa.default_memory_pool().release_unused()  # The driver cannot reuse what Arrow has freed.
    rows = records.read_fingerprints(tx, scope)
    users = pc.unique(pa.chunked_array([users, *rows["user_id"].chunks]))
    owners = pc.index_in(rows["user_id"], users).to_numpy()
    order = np.argsort(owners)
    recorded = Fingerprints.from_rows(owners[order], rows["entries"].chunk(0).take(order))
    return users, recorded, np.bincount(owners, minlength=len(users))


def _numbered_pairs(users: pa.Array, codes: pa.Array) -> Fingerprints:
    pairs = pa.table({"user": users, "code": codes}).drop_null().sort_by("user")
    return Fingerprints(pairs["user"].to_numpy(), pairs["code"].to_numpy().astype(np.uint64) << 32)


def _count(prints: Fingerprints, users: pa.Array) -> Numbers:
    return np.bincount(prints.users, minlength=len(users))


def _extend(tx: Transaction, users: pa.Array, prints: Fingerprints) -> None:
    owners, entries = prints.as_rows()
    records.add_fingerprints(tx, users.take(owners), entries)
