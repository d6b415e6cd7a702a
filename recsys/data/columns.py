"""Which column is which: by the settings, by its usual names, or by position."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

from recsys.data.cells import label, listed, quote
from recsys.errors import BadData
from recsys.settings.files import FileSettings
from recsys.settings.source import SourceTable

HEADER_ROWS = 50  # How far down a header is looked for.
MAX_COLUMNS = 20_000  # More than a spreadsheet has.

_USERS = "user|customer|client|member|account|visitor|reviewer|buyer|person|profile"
_ITEMS = "item|movie|product|film|book|article|song|track|game|show|video|content|anime"
_LOOKS = {
    "year": re.compile(r"(18|19|20)\d\d"),
    "rated_at": re.compile(r"\d{9,}|(19|20)\d\d[01]\d[0-3]\d|\d+([-/.])\w+\2\d+.*"),
    "clock": re.compile(r"\d\d?:\d\d.*"),
}


@dataclass(frozen=True)
class Role:
    name: str
    setting: str
    spellings: tuple[str, ...]
    """Patterns for a `plain` name, the most telling first. Two matches of one are ambiguous."""
    required: bool = False


Roles = Sequence[Role]
Choices = FileSettings | SourceTable  # Settings that name columns.

_ITEM_ID = f"({_ITEMS})s?(id|uuid)|id({_ITEMS})|iid"
_ITEM_CODE = f"({_ITEMS})(key|code|no|number)|sku|asin|isbn"
RATINGS: Roles = (
    Role(
        "user_id",
        "user_column",
        (
            f"({_USERS})s?(id|uuid)|id({_USERS})|uid",
            f"({_USERS})s?(key|code|no|number)?",
            f"({_USERS})(name|email)|email",
        ),
        required=True,
    ),
    Role(
        "item_id",
        "item_column",
        (_ITEM_ID, _ITEM_CODE, f"({_ITEMS})s?", f"({_ITEMS})(name|title)|title"),
        required=True,
    ),
    Role(
        "rating",
        "rating_column",
        (
            "ratings?",
            f"({_USERS}|my|your|review|star)?(ratings?|stars?|score)(value)?",
            "overall|grade|vote|rate|liked?|thumbs?(up)?|label|feedback|preference",
            r"(?!av|mean|num|total).*(rating|stars|score)(outof)?\d*",
        ),
    ),
    Role(
        "rated_at",
        "time_column",
        (
            "rated(at|on)|(date|time)rated|(rating|review)(date|timestamp)",
            "(rating|review)time",
            "timestamp",
            "datetime",
            "created(at|on)?",
            "date",
            "(event|order|purchase)date",
            "time|ts|when",
            "(updated|modified)(at|on)?",
            "(?!.*(birth|release|publi|sign|join|regist|ship|deliver|expir|up|candi|vali))"
            "(.*(timestamp|date|edat)|(event|order|purchase|unix|unixreview)time)(utc|ms)?",
        ),
    ),
    Role(
        "clock", "clock_column", ("time(ofday)?|clock", "(rating|review|event|order|purchase)time")
    ),
)
ITEMS: Roles = (
    Role(
        "item_id",
        "catalogue_id_column",
        (_ITEM_ID, "id|uuid", _ITEM_CODE, f"({_ITEMS})s?"),
        required=True,
    ),
    Role(
        "title",
        "title_column",
        (f"({_ITEMS}|primary)?title", f"({_ITEMS})?name", f"({_ITEMS})s?"),
    ),
    Role(
        "year",
        "year_column",
        (f"({_ITEMS}|release|start|publication)?year(of.*)?", "released?(date|at|on)?"),
    ),
    Role(
        "categories",
        "categories_column",
        ("genres?", f"({_ITEMS})?(category|categories|genres?)(names?)?", "tags"),
    ),
)


@dataclass(frozen=True)
class Layout:
    """Where a table starts in a file or sheet, and which of its columns are wanted."""

    first_row: int
    names: Sequence[str]
    positions: dict[str, int]

    @property
    def headers(self) -> dict[str, str]:
        return {role: self.names[at] for role, at in self.positions.items()}


def plain(name: str) -> str:
    """`User ID`, `user_id`, `"userId"` and `User id (ours)` are all `userid`."""
    name = unicodedata.normalize("NFKC", name[:200]).casefold()
    return re.sub(r"\(.*?\)|\[.*?\]|[\W_]", "", name)


def by_name(names: Sequence[str], roles: Roles, settings: Choices, origin: str) -> dict[str, int]:
    """The position of each role that the names have."""
    found = _as_set(names, roles, settings, origin)
    for role in roles:
        if getattr(settings, role.setting) is not None:
            continue
        matches = _matches(names, role, settings, taken=list(found.values()))
        if len(matches) > 1:
            raise BadData(
                f"{origin}: the {label(role.name)} could be any of the columns "
                f"{listed(names[at] for at in matches)}. Choose with files.{role.setting}."
            )
        if matches:
            found[role.name] = matches[0]
        elif role.required:
            raise BadData(
                f"{origin} has no {label(role.name)} among its columns ({listed(names)}). "
                f"Name it with files.{role.setting}."
            )
    return found


def known_names(names: Sequence[str], roles: Roles, settings: FileSettings) -> int:
    """How many cells of a row are the name of a role, or 0 if a required role has none."""
    matches = {role: _matches(names, role, settings) for role in roles}
    if not all(matches[role] for role in roles if role.required):
        return 0
    return len({found[0] for found in matches.values() if found})


def header_row(rows: Sequence[Sequence[str]], roles: Roles, settings: FileSettings) -> int | None:
    """The row that names most columns. One name is too few: "Movie" may be a title or a value."""
    counts = [known_names(row, roles, settings) for row in rows if settings.header is not False]
    return counts.index(max(counts)) if max(counts, default=0) > 1 else None


def find_layout(
    rows: Sequence[Sequence[str]], roles: Roles, settings: FileSettings, origin: str
) -> Layout:
    """Reads the first rows of a file or sheet."""
    filled = [at for at, row in enumerate(rows) if any(cell.strip() for cell in row)]
    if not filled:
        raise BadData(f"{origin} is empty. Check the export that wrote it.")
    at = header_row(rows, roles, settings)
    if at is None:
        first = rows[filled[0]]
        if settings.header is None and list(first[:3]) == ["0", "1", "2"]:
            raise BadData(
                f"{origin} starts with 0, 1, 2, which may be data or the numbers of the columns. "
                "Set files.header=false if it is data, or else remove it."
            )
        if settings.header is False or (settings.header is None and _is_data(first)):
            names = [f"column {n}" for n in range(1, len(first) + 1)]
            return Layout(filled[0], names, _by_position(names, rows, roles, settings, origin))
        at = max(filled, key=lambda at: sum(map(bool, rows[at])))  # The first of the widest.
        if settings.header is None and _is_data(rows[at]):
            at = filled[0]
    try:
        return Layout(at + 1, rows[at], by_name(rows[at], roles, settings, origin))
    except BadData as error:
        if settings.header or any(_matches(rows[at], role, settings) for role in roles):
            raise
        raise BadData(f"{error} If no row names the columns, set files.header=false.") from None


def _is_data(row: Sequence[str]) -> bool:
    """Whether a cell is a number, a date or a UUID, as no column's name is."""
    value = re.compile(r"\d[\d.,:/TZ +-]*|[\da-fA-F]{8}-[\da-fA-F-]{27}")
    return len(row) > 1 and any(value.fullmatch(cell.strip()) for cell in row)


def _matches(
    names: Sequence[str], role: Role, settings: Choices, taken: Sequence[int] = ()
) -> list[int]:
    chosen = getattr(settings, role.setting)
    exact = [at for at, name in enumerate(names) if chosen and name.strip() == chosen]
    patterns = role.spellings if chosen is None else (re.escape(plain(chosen)),)
    if chosen is None and role.name == "item_id" and settings.item_column:  # As in the ratings.
        patterns = (re.escape(plain(settings.item_column)), *patterns)
    if exact:
        return exact
    free = {at: plain(name) for at, name in enumerate(names) if at not in taken}
    for pattern in patterns:
        if matches := [at for at, name in free.items() if name and re.fullmatch(pattern, name)]:
            return matches
    return []


def _as_set(names: Sequence[str], roles: Roles, settings: Choices, origin: str) -> dict[str, int]:
    found = {}
    for role in roles:
        if not (chosen := getattr(settings, role.setting)):
            continue
        matches = _matches(names, role, settings)
        if not matches and chosen.isdecimal() and 1 <= int(chosen[:9]) <= len(names):
            matches = [int(chosen) - 1]
        if len(matches) != 1:
            raise BadData(
                f"{origin} has {len(matches) or 'no'} columns called {quote(chosen)} "
                f"({listed(names)}). Set files.{role.setting} to a name, or a position from 1."
            )
        found[role.name] = matches[0]
    return found


def _by_position(
    names: Sequence[str],
    rows: Sequence[Sequence[str]],
    roles: Roles,
    settings: FileSettings,
    origin: str,
) -> dict[str, int]:
    """The roles in their usual order. A year or a time in another place is told by its looks."""
    found = _as_set(names, roles, settings, origin)
    unset = [role.name for role in roles if getattr(settings, role.setting) is None]
    for name in _LOOKS.keys() & unset:
        for at in range(sum(role.required for role in roles), len(names)):
            values = [row[at] for row in rows if len(row) > at and row[at]]
            if at not in found.values() and values and all(map(_LOOKS[name].fullmatch, values)):
                found.setdefault(name, at)
    free = [at for at in range(len(names)) if at not in found.values()]
    found |= zip(
        [name for name in unset if name not in (*found, "year", "clock")], free, strict=False
    )
    if any(role.required and role.name not in found for role in roles):
        raise BadData(f"{origin} has too few columns. Name its separator with files.separator.")
    return found
