"""What a load and a mirror share: writing ratings, the last step, and the account of it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import pyarrow as pa

from recsys.data.account import Understood
from recsys.data.differences import differences
from recsys.data.ids import with_id_types
from recsys.dataset.scale import Scale
from recsys.db.merging import Tally, delete_ratings, first_ratings, holds_up_to, merge_ratings
from recsys.db.state import Settled
from recsys.db.transaction import Transaction
from recsys.errors import BadData, MissingInput
from recsys.mirroring.bad_rows import BadRows
from recsys.pipelines.intake.events import EventCounts
from recsys.progress import stage

MUCH = 5  # times as many stored ratings as given ones


@dataclass(frozen=True)
class Loaded:
    ratings: Tally | None
    items: Tally | None
    duplicates: int  # rows that lost to another of the same pair
    forgotten: int  # rows of forgotten users, left out
    unrated: int  # rows without a rating, each of which counts as a like
    scale: Scale | None
    dry_run: bool
    categories: Tally | None = None  # these three only of a mirror
    blocked: Tally | None = None
    skipped: int = 0  # rows that lack an id
    provisional: bool = False  # whether more ratings may change the scale
    inputs: list[Understood] = field(default_factory=list)
    rated_items: int = 0
    rated_items_known: int | None = None  # to the catalogue; None if there is none
    bad_rows: list[BadRows] = field(default_factory=list)  # that a mirror left out
    events: Tally | None = None
    event_counts: EventCounts | None = None


def write_ratings(tx: Transaction, ratings: pa.Table, replace: bool, created: bool) -> Tally:
    """Rows that make up much of the table are mostly in it already. Comparing the two here takes
    a fraction of the time that the database would."""
    if created:
        return first_ratings(tx, ratings)
    if not len(ratings) or not holds_up_to(tx, MUCH * len(ratings)):
        return merge_ratings(tx, ratings, overwrite=replace, delete=replace)
    with stage("Comparing with the stored ratings"):
        stored = tx.inputs.ratings()
        differs, lacking = differences(ratings, stored)
        del stored
    deleted = delete_ratings(tx, lacking) if replace else 0
    written = merge_ratings(tx, ratings.filter(differs), overwrite=replace)
    unchanged = len(ratings) - written.added - written.changed
    return Tally(written.added, written.changed, unchanged, deleted)


def count_known(tx: Transaction, rated: pa.Array) -> int | None:
    """How many of these items the stored catalogue has, or None if it is empty."""
    listed = set(map(str, tx.inputs.item_ids("items")))
    return len(listed.intersection(map(str, rated.to_pylist()))) if listed else None


def finish(tx: Transaction, settled: Settled, known: frozenset[object]) -> None:
    """The last step of a load. `known` are the forgotten users whose rows it has left out."""
    tx.state.lock()
    tx.state.set_scale(settled)
    if late := tx.erasure.tombstones() - known:
        tx.erasure.erase_inputs(late)


def in_id_types(tx: Transaction, rows: pa.Table) -> pa.Table:
    return with_id_types(rows, tx.id_types)


@contextmanager
def nothing_loaded() -> Iterator[None]:
    try:
        yield
    except (BadData, MissingInput) as error:
        raise type(error)(f"{error} Nothing was loaded.") from None
