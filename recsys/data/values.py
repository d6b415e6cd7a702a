"""Ratings, titles, years and categories, from the cells of a file, frame or source table."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from recsys.data.cells import CODED, NO_VALUE, Cells, by_chunk
from recsys.data.columns import plain
from recsys.data.ids import MAX_ID_LENGTH, read_ids
from recsys.data.times import TIME, read_times
from recsys.dataset.coded import decoded
from recsys.settings.files import FileSettings

# Thumbs are beyond any number until the scale is known, whose top and 0 they then become.
THUMB_UP, THUMB_DOWN = math.inf, -math.inf
Counts = Counter[float | None]  # of each rating, and of the rows that have none

_THUMBS = dict.fromkeys(("true", "t", "yes", "up", "like", "liked", "👍"), THUMB_UP)
_THUMBS |= dict.fromkeys(("false", "f", "no", "down", "dislike", "disliked", "👎"), THUMB_DOWN)
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e(-\d{1,3}|\+?\d{1,2}))?")
_YEAR_IN_TITLE = re.compile(r"\(((?:18|19|20)\d\d)(?:\s*[-–]\s*(?:\d{4})?)?\)+$")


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


def items_from(cells: Cells, settings: FileSettings) -> pa.Table:
    ids = read_ids(cells, "item_id")
    titles = _texts(cells, "title")
    details: dict[str, tuple[Sequence[object], pa.DataType]] = {
        "title": (titles, pa.string()),
        "year": (_years(cells, titles), pa.int32()),
        "categories": (_categories(cells, settings), pa.list_(pa.string())),
    }
    filled = {name: pa.array(*column) for name, column in details.items() if any(column[0])}
    return decoded(pa.table({"item_id": ids, **filled}))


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


def _tidy(text: str | None) -> str | None:
    """Composes accents, makes spaces plain, and drops NUL, which Postgres cannot store."""
    return (
        unicodedata.normalize("NFC", (text or "").replace("\0", "").replace("\xa0", " ")).strip()
        or None
    )


def _texts(cells: Cells, role: str) -> list[str | None]:
    if role not in cells.headers:
        return [None] * len(cells.table)
    # "None" and "NA" are titles, but these two are only ever a database's null.
    return [
        None if text in ("\\N", "NULL") else _tidy(text) for text in cells.text(role).to_pylist()
    ]


def _years(cells: Cells, titles: list[str | None]) -> list[int | None]:
    years = []
    for row, (given, title) in enumerate(zip(_texts(cells, "year"), titles, strict=True)):
        if given is None or given.lower() in (*NO_VALUE, "0", "0.0"):
            found = _YEAR_IN_TITLE.search(title or "")
        elif not (found := re.search(r"(?<!\d)([12]\d{3})(\d{4})?(?!\d)", given)):
            problem = 'has no four-digit year. Correct it, or ignore it with files.year_column="".'
            raise cells.refusal("year", row, problem)
        years.append(int(found[1]) if found else None)
    return years


def _categories(cells: Cells, settings: FileSettings) -> list[list[str]]:
    if "categories" not in cells.headers:
        return []
    column = cells.table["categories"]
    if hasattr(column.type, "value_field") and not pa.types.is_nested(column.type.value_type):
        lists = [[str(n) for n in names or () if n is not None] for names in column.to_pylist()]
    else:
        texts = [text or "" for text in _texts(cells, "categories")]
        # One category may well be "Home, Garden & Tools"; a genre never has a comma.
        marks = "|" if "category" in plain(cells.headers["categories"]) else "|;,"
        used = (mark for mark in marks if any(mark in text for text in texts))
        separator = settings.category_separator or next(used, "|")
        lists = [_split(text, separator) for text in texts]

    categories = []
    for row, names in enumerate(lists):
        distinct = dict.fromkeys(_tidy(name) or "" for name in names)
        if any(len(name) > MAX_ID_LENGTH or name.startswith("{") for name in distinct):
            problem = f"are not names of up to {MAX_ID_LENGTH} characters. Write them as A|B."
            raise cells.refusal("categories", row, problem)
        categories.append(
            [n for n in distinct if n.lower() not in (*NO_VALUE, "(no genres listed)")]
        )
    return categories


def _split(text: str, separator: str) -> list[str]:
    if text[:1] + text[-1:] not in ("[]", "{}"):
        return text.split(separator)
    # A list as JSON, Python or Postgres prints it.
    names = re.findall(r"""\s*(?:"([^"]*)"|'([^']*)'|([^,]+)),?""", text[1:-1])
    return ["".join(name) for name in names]
