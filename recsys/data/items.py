"""Items and what describes them, from the cells of a file, frame or source table."""

import re
import unicodedata

import pyarrow as pa
import pyarrow.compute as pc

from recsys.data.cells import NO_VALUE, Cells, as_text
from recsys.data.columns import plain
from recsys.data.ids import MAX_ID_LENGTH, read_ids
from recsys.data.money import read_prices
from recsys.data.times import TIME, read_times
from recsys.dataset.coded import decoded
from recsys.settings.files import FileSettings

DETAILS = {
    "title": pa.string(),
    "year": pa.int32(),
    "categories": pa.list_(pa.string()),
    "description": pa.string(),
    "brand": pa.string(),
    "price": pa.float64(),
    "group_id": pa.string(),
    "added_at": TIME,
}
LONGEST_DESCRIPTION = 10_000  # characters; the rest is left out
_YEAR_IN_TITLE = re.compile(r"\(((?:18|19|20)\d\d)(?:\s*[-–]\s*(?:\d{4})?)?\)+$")


def items_from(cells: Cells, settings: FileSettings) -> pa.Table:
    """`item_id`, and those of DETAILS that have a value in some row."""
    ids, titles, found = read_ids(cells, "item_id"), _texts(cells, "title"), cells.headers
    categories = _categories(cells, settings)
    details = {
        "title": titles,
        "year": _years(cells, titles),
        "categories": categories if any(categories) else [],
        "description": _descriptions(cells),
        "brand": _names(cells, "brand"),
        "price": read_prices(cells, settings) if "price" in found else [],
        "group_id": _groups(cells),
        "added_at": read_times(cells, settings, "added_at") if "added_at" in found else [],
    }
    columns = {
        name: pa.array(values, DETAILS[name]) if isinstance(values, list) else values
        for name, values in details.items()
    }
    filled = {name: values for name, values in columns.items() if values.null_count < len(values)}
    return decoded(pa.table({"item_id": ids, **filled}))


def _descriptions(cells: Cells) -> list[str | None]:
    """The description, and then each of `text_columns`, on lines of their own."""
    roles = [role for role in cells.headers if role.startswith("description")]
    parts = zip(*(_passages(cells, role) for role in roles), strict=True)
    return ["\n".join(filter(None, part))[:LONGEST_DESCRIPTION] or None for part in parts]


def _passages(cells: Cells, role: str) -> list[str | None]:
    column = cells.table[role]
    if _holds_lists(column):
        lists = (filter(None, values or ()) for values in column.to_pylist())
        texts = [", ".join(map(str, values)) for values in lists]
    else:
        texts = pc.utf8_slice_codeunits(as_text(column), 0, 2 * LONGEST_DESCRIPTION).to_pylist()
    return [
        None if text is None or text.lower() in NO_VALUE else text for text in map(_tidy, texts)
    ]


def _groups(cells: Cells) -> list[str | None]:
    """A column of numbers with gaps is often exported as 7.0, and shops write "no parent" as 0."""
    names = _names(cells, "group_id")
    if all(re.fullmatch(r"\d+\.0+", name) for name in names if name):
        names = [name and name.partition(".")[0] for name in names]
    return [None if name == "0" else name for name in names]


def _names(cells: Cells, role: str) -> list[str | None]:
    """Of a list, such as a book's authors, the first."""
    if role not in cells.headers:
        return []
    if _holds_lists(column := cells.table[role]):
        names = [_tidy(str(own[0] or "")) if own else None for own in column.to_pylist()]
    else:
        names = _texts(cells, role)
    for row, name in enumerate(names):
        if name and len(name) > MAX_ID_LENGTH:
            advice = f'Correct it, or ignore it with files.{role.removesuffix("_id")}_column="".'
            raise cells.refusal(role, row, f"has over {MAX_ID_LENGTH} characters. {advice}")
    return [None if name is None or name.lower() in NO_VALUE else name for name in names]


def _holds_lists(column: pa.ChunkedArray) -> bool:
    return hasattr(column.type, "value_field") and not pa.types.is_nested(column.type.value_type)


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
    if _holds_lists(column):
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
