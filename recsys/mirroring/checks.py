"""What makes a mirror stop, because its source looks broken."""

from collections.abc import Mapping
from itertools import combinations

import pyarrow as pa
import pyarrow.compute as pc

from recsys.data.cells import quote
from recsys.data.event_matching import clash, sampled_sessions
from recsys.db.transaction import Transaction
from recsys.errors import BadData, BadSettings
from recsys.mirroring.progress import Progress
from recsys.mirroring.snapshot import Snapshot
from recsys.settings.source import SourceSettings

LEAST_SHARE = 2 / 3  # of its rows, that a source may keep from one mirror to the next
FEW_ROWS = 10  # a smaller loss says nothing
FORCE = "If that is right, accept it once with `recsys load --force`."


def check_sizes(
    snapshot: Snapshot, before: Mapping[str, Progress], section: SourceSettings
) -> None:
    for name, now in snapshot.progress.items():
        had, has = before.get(name, now).row_count, now.row_count
        if name == "source.blocked" and section.blocked:
            # Any number of items may be back in stock. But a `where` picks from a lasting table.
            broken = bool(section.blocked.where) and had >= FEW_ROWS and not has
        else:  # Carts are emptied as a matter of course.
            broken = name not in snapshot.carts and (had > has == 0 or _shrank(had, has))
        if broken:
            raise BadData(f"{now.origin} shrank from {had:,} to {has:,} rows. {FORCE}")


def check_any_row(snapshot: Snapshot) -> None:
    sizes = [len(p.values) for p in snapshot.ratings] + [len(p.shown) for p in snapshot.events]
    if sizes and not any(sizes):
        keys = (f"source.{name}" for name in ("ratings", "events") if getattr(snapshot, name))
        raise BadData(f"No table under {' or '.join(keys)} has a row with both ids. {FORCE}")


def check_sessions(snapshot: Snapshot) -> None:
    parts = snapshot.events if len(snapshot.events) > 1 else ()
    for these, those in combinations([sampled_sessions(part.rows) for part in parts], 2):
        if session := clash(these, those):
            raise BadData(
                f"Two tables of source.events give {quote(session)} and other sessions to"
                " different users. Tell them apart in a query, as with 'order ' || id."
            )


def check_kept(what: str, before: int, now: int) -> None:
    if _shrank(before, now):
        raise BadData(f"The {what} would go from {before:,} to {now:,}. {FORCE}")


def _shrank(before: int, now: int) -> bool:
    return now < LEAST_SHARE * before and before - now >= FEW_ROWS


def check_overlap(rated: pa.Array, catalogue: Mapping[str, pa.Table]) -> None:
    """A table of products may have both an id and a code, and ratings refer to only one."""
    for key in {"source.items", "source.categories"}.intersection(catalogue):
        ids = catalogue[key]["item_id"]
        if min(len(ids), len(rated)) >= FEW_ROWS and not pc.any(pc.is_in(ids, rated)).as_py():
            raise BadData(
                f"No item of {key} has a rating or an event. Name the column that they refer to in"
                f" {key}.item_column."
            )


def check_id_types(tx: Transaction, snapshot: Snapshot) -> None:
    """Postgres joins the two widths of integer, but no other two types, without a cast."""
    for column, declared in snapshot.declared.items():
        ours, joinable = tx.id_types[column], tx.inputs.joins_without_cast(column, declared)
        if not joinable and getattr(tx.settings, f"{column}_type") is None:
            raise BadSettings(
                f"The source's {column} is of type {declared}, but the schema was created with"
                f" {ours}, so a join would need a cast. Use a new schema (db_schema), or accept"
                f" that with the setting {column}_type={ours}."
            )
