"""Ratings and other numbers, from the cells of a file, frame or source table."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from recsys.data.cells import CODED, NO_VALUE, Cells, by_chunk
from recsys.data.ids import read_ids
from recsys.data.times import TIME, read_times
from recsys.dataset.coded import decoded
from recsys.settings.files import FileSettings

# Thumbs are beyond any number until the scale is known, whose top and 0 they then become.
THUMB_UP, THUMB_DOWN = math.inf, -math.inf
Counts = Counter[float | None]  # of each rating, and of the rows that have none

_THUMBS = dict.fromkeys(("true", "t", "yes", "up", "like", "liked", "👍"), THUMB_UP)
_THUMBS |= dict.fromkeys(("false", "f", "no", "down", "dislike", "disliked", "👎"), THUMB_DOWN)
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e(-\d{1,3}|\+?\d{1,2}))?")


def ratings_from(cells: Cells, settings: FileSettings, coded: bool = False) -> pa.Table:
    """Reads all four columns. With `coded`, ids may be dictionary-encoded, to save memory."""
    users, items = read_ids(cells, "user_id"), read_ids(cells, "item_id")
    values = values_from(cells, settings)
    ratings = values.add_column(0, "user_id", users).add_column(1, "item_id", items)
    return ratings if coded else decoded(ratings)


def count_ratings(ratings: pa.ChunkedArray) -> Counts:
    values, counts = pc.value_counts(ratings).flatten()
    if len(values) > 10_000:  # measured, not given in steps
        values, counts = pc.value_counts(pc.round(ratings, 2)).flatten()
    return Counter(dict(zip(values.to_pylist(), counts.to_pylist(), strict=True)))


def numbers_among(counts: Counts) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    """The distinct ratings that are numbers, in order, and how many there are of each."""
    values = sorted(rating for rating in counts if rating is not None and math.isfinite(rating))
    return np.array(values, float), np.array([counts[rating] for rating in values], np.int64)


def _plain(spelling: str) -> str:
    return unicodedata.normalize("NFKC", spelling).strip().lower().replace("−", "-")


def values_from(cells: Cells, settings: FileSettings) -> pa.Table:
    """Reads the columns `rating` and `rated_at`."""
    rows, found = len(cells.table), cells.headers
    ratings = _ratings(cells, settings) if "rating" in found else pa.nulls(rows, "double")
    if settings.unrated:
        ratings = pc.if_else(pc.is_in(ratings, pa.array(settings.unrated)), None, ratings)
    times = read_times(cells, settings) if "rated_at" in found else pa.nulls(rows, TIME)
    return pa.table({"rating": ratings, "rated_at": times})


def read_numbers(
    cells: Cells, role: str, settings: FileSettings, read: Callable[[str, str | None], float]
) -> pa.ChunkedArray:
    """`read` takes a spelling that is no plain number, and the decimal mark."""
    given = cells.table[role]
    if pa.types.is_floating(given.type) or pa.types.is_integer(given.type):
        numbers = given.cast(pa.float64(), safe=False)
        cells.refuse_any(role, pc.is_inf(numbers), "is not a finite number. Correct it.")
        nan = pc.is_nan(numbers)
        return pc.if_else(nan, None, numbers) if pc.any(nan).as_py() else numbers

    def number(spelling: str) -> float | None:
        text = _plain(spelling)
        try:
            return None if text in NO_VALUE else read(text, settings.decimal)
        except ValueError as error:
            advice = f"is not a number. Correct it, or choose with files.{role}_column."
            raise ValueError(str(error) or advice) from None

    usual = None if settings.decimal == "," else r"^-?\d{1,15}(\.\d+)?$"
    return by_spelling(cells, role, number, pa.float64(), usual)


def by_spelling(
    cells: Cells,
    role: str,
    read: Callable[[str], object],
    kind: pa.DataType,
    castable: str | None = None,
) -> pa.ChunkedArray:
    """Reads each spelling once. `read` refuses one with a ValueError that says why.

    Those that match the pattern `castable` are cast instead.
    """
    given = cells.table[role]
    text = given if given.type == CODED else cells.text(role).dictionary_encode()
    spellings = pc.unique(
        pa.chunked_array([chunk.dictionary for chunk in text.chunks], pa.string())
    )
    usual = pc.and_(pc.match_substring_regex(spellings, castable or ""), bool(castable))
    others = []
    for spelling in spellings.filter(pc.invert(usual)).to_pylist():
        try:
            others.append(read(spelling))
        except ValueError as error:
            if (row := pc.index(cells.text(role), spelling).as_py()) < 0:  # Its row is gone.
                others.append(None)
                continue
            raise cells.refusal(role, row, str(error)) from None
    values = pc.if_else(usual, spellings, None).cast(kind)
    values = pc.replace_with_mask(values, pc.invert(usual), pa.array(others, kind))
    return by_chunk(
        lambda c: values.take(pc.index_in(c.dictionary, spellings)).take(c.indices), text
    )


def read_number(text: str, decimal: str | None) -> float:
    """Raises a ValueError, which has a message if there is more to say than that it is none."""
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", text) and decimal is None:
        raise ValueError(
            'may have a decimal or a thousands comma. Set files.decimal to "," or ".".'
        )
    group = {".": ",", ",": "."}.get(decimal or "")
    if group and re.fullmatch(rf"[1-9]\d{{0,2}}([{group}]\d{{3}})+([{decimal}]\d+)?", text):
        text = text.replace(group, "")
    if decimal != ".":
        text = text.replace(",", ".")
    if len(text) > 100 or not _NUMBER.fullmatch(text):
        raise ValueError
    return float(text)


def _ratings(cells: Cells, settings: FileSettings) -> pa.ChunkedArray:
    if pa.types.is_boolean(cells.table["rating"].type):
        return pc.if_else(cells.table["rating"], THUMB_UP, THUMB_DOWN)
    return read_numbers(
        cells, "rating", settings, lambda text, mark: _THUMBS.get(text) or read_number(text, mark)
    )
