"""Where the table starts in a file or sheet, and what its columns are called."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from recsys.data.columns import all_match, matches
from recsys.data.roles import DATE, Roles
from recsys.errors import BadData
from recsys.settings.files import FileSettings

HEADER_ROWS = 50  # how far down a header is looked for
MAX_COLUMNS = 20_000  # more than a spreadsheet has
_VALUE = rf"\d[\d.,:/TZ +-]*|[\da-f]{{8}}-[\da-f-]{{27}}|{DATE}"  # as no column's name is


@dataclass(frozen=True)
class Layout:
    first_row: int
    header: Sequence[str] | None
    names: list[str]
    advice: str = ""


def known_names(row: Sequence[str], roles: Roles, settings: FileSettings) -> int:
    """How many cells of a row are the name of a role, or 0 if a required role has none."""
    found: set[str] = set()
    for role in roles:
        if not (fitting := matches(row[:MAX_COLUMNS], role, settings)) and role.required:
            return 0
        found.update(fitting[:1])
    return len(found)


def header_row(rows: Sequence[Sequence[str]], roles: Roles, settings: FileSettings) -> int | None:
    """The row that names most columns. One name is too few: "Movie" may be a title or a value."""
    counts = [known_names(row, roles, settings) for row in rows if settings.header is not False]
    return counts.index(max(counts)) if max(counts, default=0) > 1 else None


def find_layout(
    rows: Sequence[Sequence[str]], roles: Roles, settings: FileSettings, origin: str
) -> Layout:
    """Reads the first rows of a file or sheet."""
    if not (filled := [at for at, row in enumerate(rows) if any(row)]):
        raise BadData(f"{origin} is empty. Check the export that wrote it.")
    if (at := header_row(rows, roles, settings)) is None:
        first = rows[filled[0]]
        if settings.header is None and list(first[:3]) == ["0", "1", "2"]:
            raise BadData(
                f"{origin} starts with 0, 1, 2, which may be data or the numbers of the columns. "
                "Set files.header=false if it is data, or else remove it."
            )
        if settings.header is False or (settings.header is None and _is_data(first)):
            return Layout(filled[0], None, column_names([""] * len(first), origin))
        at = max(filled, key=lambda at: sum(map(bool, rows[at])))  # the first of the widest
        if settings.header is None and _is_data(rows[at]):
            at = filled[0]
    sure = settings.header or any(matches(rows[at][:MAX_COLUMNS], r, settings) for r in roles)
    advice = "" if sure else " If no row names the columns, set files.header=false."
    return Layout(at + 1, rows[at], column_names(rows[at], origin), advice)


def column_names(header: Sequence[str], origin: str) -> list[str]:
    """A distinct name for each column."""
    if len(header) > MAX_COLUMNS:
        raise BadData(f"{origin} has over {MAX_COLUMNS:,} columns. Write one row on each line.")
    counts = Counter(header)
    return [
        f"column {at}" if not name else f"{name} ({at})" if counts[name] > 1 else name
        for at, name in enumerate(header, 1)
    ]


def _is_data(row: Sequence[str]) -> bool:
    return len(row) > 1 and any(all_match(_VALUE, [cell]) for cell in row)
