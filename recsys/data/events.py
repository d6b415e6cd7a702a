"""Events, from the cells of a file, frame or source table."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from recsys.data.cells import NO_VALUE, Cells, as_text, by_chunk
from recsys.data.event_words import IGNORE, Meanings, kind_of, spelling_of, status_of
from recsys.data.ids import read_ids, read_sessions
from recsys.data.money import MOST, decimal_mark, read_amount
from recsys.data.times import TIME, read_times
from recsys.data.values import by_spelling, read_numbers
from recsys.dataset.coded import Coded, decoded
from recsys.dataset.kinds import KINDS, PURCHASE, RETURN
from recsys.settings.files import FileSettings

STATUSES, FLAGS = ("status", "payment"), ("cancelled", "refunded")
_MEANINGS = (*KINDS, IGNORE)
_IGNORED, _BLANK = len(KINDS), -1
_UNSET = r"(?i)^\s*(|-|n/?a|na[nt]|none|null|\\N|false|f|no|n|0(\.0*)?|0000-00-00.*)\s*$"


@dataclass(frozen=True)
class Events:
    rows: pa.Table
    withdrawn: pa.Table  # failed or cancelled, which an earlier export may have had as good
    left_out: int  # those, and the rows of a kind to ignore
    assumed: bool  # whether nothing says what kind they are, so that they are purchases
    shown: pa.Table  # the cells, with ids and times as they were understood


def events_from(cells: Cells, settings: FileSettings, meanings: Meanings) -> Events:
    """In the order of the cells, with a refunded purchase followed by its return.

    A kind is its place in KINDS. Ids and sessions are integers or text, and may be
    dictionary-encoded. `quantity` and `value` are there only if the cells have them.
    """
    count, found = len(cells.table), cells.headers
    kinds = np.full(count, KINDS.index(settings.kind or "purchase"), np.int8)
    if "kind" in found:
        said = _meanings(cells, "kind", kind_of, meanings)
        if not settings.kind:
            cells.refuse_any("kind", pa.array(said == _BLANK), "is missing. Fill it in.")
        kinds = np.where(said == _BLANK, kinds, said)
    refunded, withdrawn = (_is_set(cells, role) for role in ("refunded", "cancelled"))
    for role in set(STATUSES) & set(found):
        status = _meanings(cells, role, status_of, meanings)
        refunded |= status == RETURN
        withdrawn |= status == _IGNORED
        other = ~np.isin(status, (_BLANK, PURCHASE, RETURN, _IGNORED)) & (kinds == PURCHASE)
        kinds[other] = status[other]  # as of an order that is still a cart

    amounts, negative = _amounts(cells, settings, (kinds == PURCHASE) | (kinds == RETURN))
    kinds[negative & (kinds == PURCHASE)] = RETURN
    kinds[negative & (kinds != RETURN)] = _IGNORED  # as a removal from a cart
    refunded &= kinds == PURCHASE
    withdrawn &= ~refunded & (kinds != _IGNORED)

    times = read_times(cells, settings) if "rated_at" in found else pa.nulls(count, TIME)
    columns = {"user_id": _ids(cells, "user_id"), "item_id": read_ids(cells, "item_id")}
    columns |= {"kind": kinds, "happened_at": times, "session_id": _ids(cells, "session_id")}
    rows = pa.table(columns | amounts)
    kept = ~withdrawn & (kinds != _IGNORED)
    good = rows if kept.all() and not refunded.any() else _with_returns(rows, kept, refunded)
    read = columns | {"kind": None, "rated_at": times}
    shown = {role: cells.table[role] if read.get(role) is None else read[role] for role in found}
    assumed = "kind" not in found and not settings.kind
    return Events(good, rows.filter(withdrawn), count - int(kept.sum()), assumed, pa.table(shown))


def joined(parts: Sequence[pa.Table]) -> pa.Table:
    """One after the other. Their ids are of the same kinds, but may be encoded or not."""

    def alike(rows: pa.Table) -> pa.Table:
        for name in ("user_id", "item_id", "session_id"):
            ids = Coded.of(rows[name])
            ids = Coded(as_text(ids.distinct), ids.places) if name == "session_id" else ids
            rows = rows.set_column(rows.column_names.index(name), name, ids.as_column())
        return rows

    if len(parts) == 1:
        return parts[0]
    return pa.concat_tables(map(alike, parts), promote_options="default")


def spelled_out(rows: pa.Table) -> pa.Table:
    """With plain ids, sessions as text, and every column."""
    columns = dict(zip(rows.column_names, decoded(rows).columns, strict=True))
    columns["session_id"] = columns["session_id"].cast(pa.string())
    for name, kind in (("quantity", pa.float32()), ("value", pa.float64())):
        columns[name] = columns.pop(name, pa.nulls(len(rows), kind))
    return pa.table(columns)


def with_status_on_each_line(cells: Cells) -> Cells:
    """Some shops export an order's status on one of its lines only."""
    role = next((role for role in STATUSES if role in cells.headers), None)
    if role is None or "session_id" not in cells.headers or cells.table["session_id"].null_count:
        return cells
    stated = np.flatnonzero(_is_set(cells, role))
    if len(stated) == len(cells.table):
        return cells
    orders = Coded.of(cells.table["session_id"]).sorted()
    places = orders.places.to_numpy()
    if not (np.bincount(places[stated], minlength=len(orders.distinct)) == 1).all():
        return cells
    lines, table = stated[np.argsort(places[stated])][places], cells.table
    for name in {*STATUSES, *FLAGS} & set(cells.headers):
        own = pc.if_else(_is_set(cells, name), as_text(table[name]), None)
        filled = pc.coalesce(own, own.take(lines))
        table = table.set_column(table.column_names.index(name), name, filled)
    return replace(cells, table=table)


def _ids(cells: Cells, role: str) -> pa.ChunkedArray | pa.Array:
    if role not in cells.headers or cells.table[role].null_count == len(cells.table):
        return pa.nulls(len(cells.table), pa.int64())
    return read_sessions(cells) if role == "session_id" else read_ids(cells, role)


def _meanings(
    cells: Cells, role: str, usual: Callable[[str], str | None], meanings: Meanings
) -> NDArray[np.int8]:
    chosen = {spelling_of(word): meaning for word, meaning in meanings.items()}

    def place(word: str) -> int | None:
        if meaning := chosen.get(spelling_of(word)) or usual(word):
            return _MEANINGS.index(meaning)
        if word.strip().lower() in NO_VALUE:
            return None
        raise ValueError(
            f"is no word that we know. In events.kinds, map it to one of {', '.join(_MEANINGS)}."
        )

    return np.asarray(by_spelling(cells, role, place, pa.int8()).fill_null(_BLANK))


def _is_set(cells: Cells, role: str) -> NDArray[np.bool_]:
    """For a column of booleans, or of the times at which it happened."""
    if role not in cells.headers:
        return np.zeros(len(cells.table), bool)
    unset = by_chunk(lambda c: pc.match_substring_regex(as_text(c), _UNSET), cells.table[role])
    return ~np.asarray(unset.fill_null(True))


def _amounts(
    cells: Cells, settings: FileSettings, sold: NDArray[np.bool_]
) -> tuple[dict[str, pa.ChunkedArray], NDArray[np.bool_]]:
    """`quantity` and `value` without their signs, and the rows in which one was negative."""
    numbers, negative = dict[str, pa.ChunkedArray](), np.zeros(len(sold), bool)
    roles = [role for role in ("quantity", "value", "price") if role in cells.headers]
    if settings.decimal is None and not cells.typed:
        settings = settings.model_copy(update={"decimal": decimal_mark(cells, roles)})
    for role in roles:
        given = read_numbers(cells, role, settings, read_amount)
        numbers[role] = pc.abs(given)
        cells.refuse_any(role, pc.greater(numbers[role], MOST), "is too large. Correct it.")
        negative |= np.asarray(pc.less(given, 0).fill_null(False))
    if (price := numbers.pop("price", None)) is not None:
        count = numbers["quantity"].fill_null(1) if "quantity" in numbers else 1
        revenue = pc.if_else(sold, pc.round(pc.multiply(price, count), 6), None)
        numbers["value"] = pc.coalesce(numbers.get("value", revenue), revenue)
    if "quantity" in numbers:
        numbers["quantity"] = numbers["quantity"].cast(pa.float32())
    return numbers, negative


def _with_returns(rows: pa.Table, kept: NDArray[np.bool_], twice: NDArray[np.bool_]) -> pa.Table:
    places = np.repeat(np.arange(len(rows)), kept.astype(np.int8) + twice)
    rows = rows.take(places)
    kinds = np.where(np.diff(places, prepend=-1) == 0, np.int8(RETURN), rows["kind"].to_numpy())
    return rows.set_column(rows.column_names.index("kind"), "kind", pa.array(kinds))
