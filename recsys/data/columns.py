"""Which column is which: by the settings, its usual names, its values, or its position."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import product

from recsys.data.cells import NO_VALUE, label, listed, quote
from recsys.data.roles import (
    CATALOGUE_ID,
    CLOCK,
    DESCRIPTION,
    ITEM_CODE,
    PRICE,
    RATING,
    TITLE,
    USER,
    Role,
    Roles,
)
from recsys.errors import BadData
from recsys.settings.files import FileSettings
from recsys.settings.source import SourceTable

Choices = FileSettings | SourceTable  # settings that name columns
Sample = Mapping[str, Sequence[str]]  # some rows of every column, as text

BY_CHANCE = 0.001
MANY_REPEATS = 20


def plain(name: str) -> str:
    """`User ID`, `user_id`, `"userId"` and `User id (ours)` are all `userid`."""
    return words(name).replace(" ", "")


@lru_cache(4096)
def words(name: str) -> str:
    """Splits a name into lower-case words: `userId` becomes `user id`."""
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", name[:200]))
    return " ".join(re.sub(r"\(.*?\)|\[.*?\]|[\W_]", " ", name).casefold().split())


def filled(values: Iterable[str]) -> list[str]:
    """The distinct values that are not blank, in their order."""
    return [value for value in dict.fromkeys(values) if value.lower() not in NO_VALUE]


def all_match(pattern: str | None, values: Sequence[str]) -> bool:
    return bool(pattern and values) and all(re.fullmatch(f"(?i){pattern}", v) for v in values)


def find_columns(
    sample: Sample,
    roles: Roles,
    settings: Choices,
    origin: str,
    named: bool = True,
    rated: Collection[str] = (),
) -> dict[str, str]:
    """The column of each role that has one. `rated` are the item ids that ratings use."""
    names = list(sample)
    found = _as_set(names, roles, settings, origin)
    texts = _text_columns(names, settings, origin) if DESCRIPTION in roles else []
    ignored = ignored_columns(names, settings)
    unset = [role for role in roles if getattr(settings, role.setting) is None]

    def free() -> list[str]:
        return [name for name in names if name not in (*found.values(), *ignored)]

    key = next((role for role in unset if role.spellings == CATALOGUE_ID.spellings), None)
    if key and (meeting := _where_ratings_meet(sample, free(), key, settings, rated, named)):
        found[key.name] = meeting
    for role in (role for role in unset if role.name not in found):
        if named:
            found |= _by_name(free(), role, settings, origin, names)
        elif role.required or role.name == USER.name:
            found |= zip([role.name], free(), strict=False)
    if TITLE in unset and all_match(".*(title|name)", [plain(found.get("item_id", ""))]):
        found.setdefault(TITLE.name, found["item_id"])
    if CLOCK in unset and not any(
        all_match(CLOCK.looks, [value]) for value in sample.get(found.get(CLOCK.name, ""), ())
    ):
        found.pop(CLOCK.name, None)  # A column called time may also hold a duration.
    for role in (role for role in unset if role.name not in found):
        fitting = [name for name in free() if _looks_like(role, name, sample, found)]
        if len(fitting) == 1 or (fitting and not named):
            found[role.name] = fitting[0]
    if named and RATING in unset and RATING.name not in found:
        found |= _announced_rating(sample, free())
    if not named:
        rest = [role.name for role in unset if role.placed and role.name not in found]
        found |= zip(rest, free(), strict=False)
        if any(role.required and role.name not in found for role in roles):
            raise BadData(f"{origin} has too few columns. Name its separator with files.separator.")
    further = (name for name in dict.fromkeys(texts) if name != found.get(DESCRIPTION.name))
    return {role.name: found[role.name] for role in roles if role.name in found} | {
        f"{DESCRIPTION.name} {number}": name for number, name in enumerate(further, 2)
    }


def ignored_columns(names: Sequence[str], settings: Choices) -> list[str]:
    return [name for chosen in settings.ignore_columns for name in _called(chosen, names)]


def matches(names: Sequence[str], role: Role, settings: Choices) -> list[str]:
    """The names that fit the role best. `properties.rating` and `rating:float` fit by a part."""
    if (chosen := getattr(settings, role.setting)) is not None:
        return _called(chosen, names, by_position=False)
    patterns = role.spellings
    if role.name == "item_id" and settings.item_column:  # as in the ratings
        patterns = (re.escape(plain(settings.item_column)), *patterns)
    if role is PRICE and isinstance(settings, FileSettings) and settings.price_column:  # likewise
        patterns = (re.escape(plain(settings.price_column)), *patterns)
    parts = str, lambda name: re.sub(r"^.*\.|:.*", "", name[:200])
    # Any other id is the last resort, after the usual names of nested fields too.
    for part, pattern in sorted(product(parts, patterns), key=lambda p: p[1].endswith(" id")):
        spell, among = (words, names[:2]) if pattern.endswith(" id") else (plain, names)
        if fitting := [n for n in among if n and re.fullmatch(pattern, spell(part(n)))]:
            return fitting
    return []


def describes(key: str, name: str, sample: Sample, found: Mapping[str, str]) -> bool:
    """Whether the column has one value for each user or item, too often for that to be chance."""
    ids = [sample[found[role]] for role in (key, *({"user_id", "item_id"} & set(found) - {key}))]
    rows = set(zip(sample[name], *ids, strict=True))
    pairs = {row[:2] for row in rows}
    if len(pairs) > len({id for _, id in pairs}):
        return False
    counts = Counter(value for value, _ in pairs if value)
    repeats = Counter(row[0] for row in rows if row[0]) - counts
    if len(counts) < 2:
        return repeats.total() >= MANY_REPEATS
    agreeing = sum((count / counts.total()) ** 2 for count in counts.values())
    # In a file that is sorted by the column, one value repeats whatever it describes.
    return len(repeats) > 1 and agreeing ** repeats.total() < BY_CHANCE


def _by_name(
    free: Sequence[str], role: Role, settings: Choices, origin: str, names: Sequence[str]
) -> dict[str, str]:
    fitting = matches(free, role, settings)
    if len(fitting) > 1 and not role.minor:
        raise BadData(
            f"{origin}: the {label(role.name)} could be any of the columns {listed(fitting)}. "
            f"Choose with files.{role.setting}."
        )
    if role.required and not fitting:
        raise BadData(
            f"{origin} has no {label(role.name)} among its columns ({listed(names)}). "
            f"Name it with files.{role.setting}."
        )
    return dict(zip([role.name], fitting, strict=False))


def _called(chosen: str, names: Sequence[str], by_position: bool = True) -> list[str]:
    found = [name for name in names if chosen and name == chosen]
    found = found or [name for name in names if plain(chosen) and plain(name) == plain(chosen)]
    if not found and by_position and chosen.isdecimal() and 1 <= int(chosen[:9]) <= len(names):
        return [names[int(chosen) - 1]]
    return found


def _text_columns(names: Sequence[str], settings: Choices, origin: str) -> list[str]:
    called = {chosen: _called(chosen, names) for chosen in getattr(settings, "text_columns", ())}
    if lacking := [chosen for chosen, fitting in called.items() if not fitting]:
        raise BadData(
            f"{origin} has no column called {quote(lacking[0])} ({listed(names)}). "
            "Correct files.text_columns."
        )
    return [name for fitting in called.values() for name in fitting]


def _as_set(names: Sequence[str], roles: Roles, settings: Choices, origin: str) -> dict[str, str]:
    found = {}
    for role in roles:
        if chosen := getattr(settings, role.setting):
            if len(called := _called(chosen, names)) != 1:
                raise BadData(
                    f"{origin} has {len(called) or 'no'} columns called {quote(chosen)} "
                    f"({listed(names)}). Set files.{role.setting} to a name, or a position from 1."
                )
            found[role.name] = called[0]
    return found


def _looks_like(role: Role, name: str, sample: Sample, found: Mapping[str, str]) -> bool:
    values = filled(sample[name])
    if not all_match(role.looks, values) or all_match(role.unlike, [words(name)]):
        return False
    ids = ("user_id", "item_id")
    keys = ids if set(ids) <= set(found) and not role.name.endswith("_id") else ()
    return len(values) == 1 or not any(describes(key, name, sample, found) for key in keys)


def _announced_rating(sample: Sample, free: Sequence[str]) -> dict[str, str]:
    """Takes a column called value as the rating, if another says "rating" in every row."""
    announced = any(all_match("rat(e|ed|ing)|review(ed)?", filled(sample[name])) for name in free)
    values = [name for name in free if plain(name).endswith("value")]
    return {RATING.name: values[0]} if announced and len(values) == 1 else {}


def _where_ratings_meet(
    sample: Sample,
    free: Sequence[str],
    role: Role,
    settings: Choices,
    rated: Collection[str],
    named: bool,
) -> str | None:
    """The catalogue's column that holds the most rated ids, if it can be the key.

    In a file of new items, the key holds no rated id, while a supplier's number or a parent's code
    may. So a column needs more than a few of them to displace one with a usual name.
    """
    usual = matches(free, role, settings) if named else free[:1]
    counts = {name: len(set(sample[name]).intersection(rated)) for name in free if rated}
    to_beat = max((counts.get(name, 0) for name in usual), default=0)
    usual_is_text = any(not all_match(r"\d+", filled(sample[name])) for name in usual)

    def may_be_the_key(name: str) -> bool:
        given = [value for value in sample[name] if value]
        if name in usual or len(set(given)) < 0.9 * len(given) or (usual_is_text and to_beat):
            return name in usual
        # A title or a price may be a number that happens to be an id.
        is_text = not all_match(r"\d+", [value for value in given if value in rated])
        is_code = re.fullmatch(ITEM_CODE, plain(name))
        if (is_text and not usual_is_text) or (is_code and not to_beat):
            return True
        counts_rows = given in ([str(n + first) for n in range(len(given))] for first in (0, 1))
        return 2 * counts[name] > len(rated) and not (counts_rows and to_beat)

    fitting = [name for name, count in counts.items() if count and may_be_the_key(name)]
    return max(fitting, key=lambda name: (counts[name], name in usual), default=None)
