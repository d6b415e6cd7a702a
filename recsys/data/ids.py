"""Ids come back as they went in: integers where that loses nothing, and text otherwise."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.data.cells import CODED, Cells, as_text, exact_integers, quote
from recsys.dataset.coded import Coded, decoded, uuids_spelled, words_of
from recsys.errors import BadData
from recsys.settings.section import IdType

MAX_ID_LENGTH = 255  # Two such ids, at four bytes a character, fit one Postgres index entry.

_CANONICAL_UUID = "^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$"
_ANY_UUID = r"^\{?([0-9a-f]{8})-?([0-9a-f]{4})-?([0-9a-f]{4})-?([0-9a-f]{4})-?([0-9a-f]{12})\}?$"
# Among names, these may be names too.
_NO_ID = r"(?i)^(-|n/?a|nan|none|null|nil|undefined)$"
_GUEST = r"(?i)^\(?(guest|anon(ymous)?|not set|null|undefined)\)?$"
_GROUPED = r"^[1-9]\d{0,2}([,.' \x{a0}\x{202f}]\d{3})+$"
_TOTAL = r"(?i)^(grand |sub ?)?(total|sum)s?:?$"


def with_ids(cells: Cells) -> tuple[Cells, int]:
    """Drops the rows that lack an id, such as a guest's rating, and counts them.

    With sessions, a row needs a user or a session, and what it lacks of these becomes null. A row
    with no value at all is not counted.
    """
    roles = [role for role in ("user_id", "session_id", "item_id") if role in cells.headers]
    lacking: dict[str, pa.ChunkedArray] = {role: _lacking(cells, role) for role in roles}
    if "session_id" in lacking:
        cells = replace(cells, table=_with_nulls(cells.table, lacking))
        nobody = lacking.pop("session_id")
        lacking["user_id"] = pc.and_(lacking.get("user_id", nobody), nobody)
    if not any(pc.any(rows).as_py() for rows in lacking.values()):
        return cells, 0
    kept = pc.invert(reduce(pc.or_, lacking.values()))
    texts = (as_text(values) for values in cells.table.filter(pc.invert(kept)).columns)
    said = [np.asarray(pc.not_equal(text, "").fill_null(False)) for text in texts]
    mask, ends = np.asarray(kept), np.cumsum([len(run) for run in cells.numbers])
    numbers = [
        run if (those := mask[end - len(run) : end]).all() else np.asarray(run)[those]
        for run, end in zip(cells.numbers, ends, strict=True)
    ]
    rest = replace(cells, table=cells.table.filter(kept), numbers=numbers)
    return rest, int(np.any(said, axis=0).sum())


def with_guests(cells: Cells, guest_id: str | None) -> Cells:
    """With no user in the rows whose user id stands for any guest."""
    if not guest_id or "user_id" not in cells.headers:
        return cells
    users = Coded.of(cells.table["user_id"])
    theirs = pc.take(pc.equal(as_text(users.distinct), guest_id), users.places).fill_null(True)
    return replace(cells, table=_with_nulls(cells.table, {"user_id": theirs}))


def _with_nulls(table: pa.Table, lacking: dict[str, pa.ChunkedArray]) -> pa.Table:
    for role, rows in lacking.items():
        if pc.sum(rows, min_count=0).as_py() > table[role].null_count:
            coded = Coded.of(table[role])
            ids = Coded(coded.distinct, pc.if_else(rows, None, coded.places)).as_column()
            table = table.set_column(table.column_names.index(role), role, ids)
    return table


def _lacking(cells: Cells, role: str) -> pa.ChunkedArray:
    ids = cells.table[role]
    if ids.type not in (CODED, pa.string()):
        return ids.is_null(nan_is_null=True)
    suspect = rf"^(\s*|\\N)$|{_NO_ID}|{_GUEST}"
    if ids.type == CODED and not pc.any(pc.match_substring_regex(words_of(ids), suspect)).as_py():
        return ids.is_null()
    coded = Coded.of(ids)
    blank = pc.match_substring_regex(coded.distinct, r"^\s*$" if cells.typed else r"^(\s*|\\N)$")
    if "session_id" in cells.headers and role != "item_id":
        blank = pc.or_(blank, pc.match_substring_regex(coded.distinct, _GUEST))
    if not cells.typed and _are_numbers_or_uuids(coded.distinct.filter(pc.invert(blank))):
        blank = pc.or_(blank, pc.match_substring_regex(coded.distinct, _NO_ID))
    return pc.take(blank, coded.places).fill_null(True) if pc.any(blank).as_py() else ids.is_null()


def _are_numbers_or_uuids(distinct: pa.ChunkedArray) -> bool:
    """Whether all ids are numbers or UUIDs, apart from words such as NULL and Total."""
    others = distinct.filter(pc.invert(pc.match_substring_regex(distinct, f"{_NO_ID}|{_TOTAL}")))
    return bool(len(others)) and _all_match(others, rf"^\d+(\.0+)?$|(?i:{_ANY_UUID})")


def read_coded_ids(cells: Cells, role: str) -> Coded:
    """Reads the ids as `read_ids` does, but each distinct one only once."""
    ids = Coded.of(cells.table[role]).sorted()  # An id that no row has must have no say.
    with suppress(BadData):
        distinct = replace(cells, table=pa.table({role: ids.distinct}), numbers=())
        return Coded(read_ids(distinct, role), ids.places)
    # Only all the rows can say in which the flaw is.
    return Coded.of(read_ids(replace(cells, table=decoded(cells.table.select([role]))), role))


def read_ids(cells: Cells, role: str) -> pa.ChunkedArray:
    """As int64 if every id prints back the same, or else as strings, encoded if they came so."""
    ids = cells.table[role]
    if pa.types.is_dictionary(ids.type):
        return read_coded_ids(cells, role).as_column()
    if pa.types.is_integer(ids.type) and ids.type != pa.uint64():
        return ids.cast(pa.int64())
    if pa.types.is_floating(ids.type):
        exact_below = 2.0 ** {16: 11, 32: 24, 64: 53}[ids.type.bit_width]
        ids = ids.cast(pa.float64())
        inexact = pc.or_(pc.not_equal(pc.floor(ids), ids), pc.greater(pc.abs(ids), exact_below - 1))
        cells.refuse_any(role, inexact, "is an inexact float. Store ids as integers or text.")
        return ids.cast(pa.int64())

    text = _uuids_as_text(ids) if ids.type in (pa.uuid(), pa.binary(16)) else cells.text(role)
    if (numbers := _integers(text)) is not None:
        return numbers
    went_through_floats = not cells.typed and _all_match(text, r"^(0|-?[1-9]\d{0,14})\.0+$")
    if went_through_floats:
        return text.cast(pa.float64()).cast(pa.int64())
    too_long = pc.greater(pc.utf8_length(text), MAX_ID_LENGTH)
    cells.refuse_any(role, too_long, f"is over {MAX_ID_LENGTH} characters long. Use a shorter id.")
    distinct = pc.unique(text)
    flaws = {r"[\x00\r\n]": "holds a line break or a NUL. Remove it."}
    if not cells.typed:
        flaws[r"^\d([.,]\d+E\+\d\d|E\+1\d)$"] = "was rounded by a spreadsheet. Save ids as text."
        flaws[r"^#(N/A|REF!|VALUE!|NAME\?|DIV/0!)$"] = "is a spreadsheet's error. Correct it."
        flaws[r"^:?---[-+]*:?$"] = "is a ruled line, not an id. Remove the row."
        if _all_match(text, rf"^\d{{1,3}}$|{_GROUPED}") and not _all_match(text, _GROUPED):
            flaws[_GROUPED] = "has a spreadsheet's thousands separator. Save ids as plain digits."
        if _are_numbers_or_uuids(pa.chunked_array([distinct])):
            flaws[_TOTAL] = "is a word where the others are ids. Remove the row."
    for pattern, problem in flaws.items():
        bad = distinct.filter(pc.match_substring_regex(distinct, pattern))
        if len(bad):
            cells.refuse_any(role, pc.is_in(text, bad), problem)
    return text


def read_sessions(cells: Cells) -> pa.ChunkedArray:
    """As `read_ids`. They may be millions, and most are plain text in which no flaw can hide."""
    ids = cells.table["session_id"]
    if ids.type == CODED:
        words = words_of(ids)
        longest = pc.max(pc.binary_length(words)).as_py() or 0
        unusual = pc.match_substring_regex(words, rf"[^\w #:=-]|^\d+ \d|^:?---|{_TOTAL}")
        if longest <= MAX_ID_LENGTH and not pc.any(unusual).as_py():
            return ids
    return read_ids(cells, "session_id")


def infer_id_type(*columns: pa.ChunkedArray) -> IdType:
    """The type for a new schema that holds all these ids as they are."""
    filled = [
        Coded.of(ids).distinct if pa.types.is_dictionary(ids.type) else ids
        for ids in columns
        if ids.null_count < len(ids)
    ]
    if all(pa.types.is_integer(ids.type) for ids in filled):
        return "bigint"
    if all(pa.types.is_string(ids.type) and _all_match(ids, _CANONICAL_UUID) for ids in filled):
        return "uuid"
    return "text"


def with_id_types(rows: pa.Table, id_types: Mapping[str, IdType]) -> pa.Table:
    for column in id_types.keys() & rows.column_names:
        ids = as_id_type(rows[column], id_types[column], column)
        rows = rows.set_column(rows.column_names.index(column), column, ids)
    return rows


def as_id_type(ids: pa.ChunkedArray, id_type: IdType, column: str) -> pa.ChunkedArray:
    """The ids as a schema of that type stores them. `column` is `user_id` or `item_id`."""
    if pa.types.is_dictionary(ids.type):
        coded = Coded.of(ids)
        typed = Coded.of(as_id_type(coded.distinct, id_type, column))  # UUIDs may fall together.
        return Coded(typed.distinct, typed.places.take(coded.places)).as_column()
    if id_type == "text":
        return ids.cast(pa.string())
    if id_type == "uuid":
        text = ids.cast(pa.string())
        if _all_match(text, _CANONICAL_UUID):
            return text
        lower = pc.ascii_lower(text)
        if _all_match(lower, _ANY_UUID):
            return pc.replace_substring_regex(lower, _ANY_UUID, r"\1-\2-\3-\4-\5")
        misfits = text.filter(pc.invert(pc.match_substring_regex(lower, _ANY_UUID)))
        raise _misfit(misfits[0].as_py(), id_type, column)

    numbers = ids.cast(pa.int64()) if pa.types.is_integer(ids.type) else _integers(ids)
    if numbers is None:
        text = pc.unique(ids).drop_null()
        while len(text) > 1:  # Halves down to the first id that is not an integer.
            half = len(text) // 2
            text = text[:half] if exact_integers(text[:half]) is None else text[half:]
        raise _misfit(text[0].as_py(), id_type, column)
    if id_type == "integer" and numbers.null_count < len(numbers):
        for extreme in pc.min_max(numbers).as_py().values():
            if not -(2**31) <= extreme < 2**31:
                raise _misfit(extreme, id_type, column)
    return numbers


def _misfit(value: int | str, id_type: IdType, column: str) -> BadData:
    remedy = f"load into a new database or schema with the setting {column}_type=text"
    if isinstance(value, int):
        remedy = f"set {column}_type=bigint and run `recsys migrate`"
    return BadData(
        f"{column} {quote(value)} does not fit this schema's id type, {id_type}. Correct the id, "
        f"or {remedy}."
    )


def _integers(text: pa.ChunkedArray) -> pa.ChunkedArray | None:
    chunks = []
    for chunk in text.chunks:
        if (numbers := exact_integers(chunk)) is None:
            return None
        chunks.append(numbers)
    return pa.chunked_array(chunks, pa.int64())


def _all_match(text: pa.ChunkedArray, pattern: str) -> bool:
    def match(part: pa.ChunkedArray) -> bool:
        return bool(pc.all(pc.match_substring_regex(pc.unique(part), pattern), min_count=0).as_py())

    return match(text[:8]) and match(text)


def _uuids_as_text(ids: pa.ChunkedArray) -> pa.ChunkedArray:
    raw = ids.cast(pa.binary(16))
    distinct = pc.unique(raw).drop_null()
    return pc.take(uuids_spelled(distinct), pc.index_in(raw, distinct))
