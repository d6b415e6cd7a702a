"""Which column of an application's table is which, from one mirror to the next."""

import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace

from recsys.data import columns, doubts
from recsys.data.cells import label, quote
from recsys.data.columns import Sample
from recsys.data.roles import (
    CATALOGUE_ID,
    CATEGORIES,
    CLOCK,
    EVENTS,
    ITEM,
    ITEMS,
    PRICE,
    RATINGS,
    Role,
    Roles,
)
from recsys.errors import BadData, BadSettings, NotAllowed
from recsys.mirroring.source import Relation
from recsys.settings.source import (
    BlockedTable,
    CategoriesTable,
    EventsTable,
    ItemsTable,
    RatingsTable,
    SourceTable,
)

_UPDATED = Role(
    "updated_at", "updated_column", ("(last)?(updated|modified|changed|edited)(at|on)?",)
)
# Without these, a row would mean something else.
_TELLING = ("user_id", "rating", "kind", "quantity", "status", "payment", "cancelled", "refunded")
_ID = replace(CATALOGUE_ID, setting="item_column")
_PRICE = replace(PRICE, setting="price_column")
ROLES: dict[type[SourceTable], Roles] = {
    RatingsTable: (*(role for role in RATINGS if role is not CLOCK), _UPDATED),
    EventsTable: (*(role for role in EVENTS if role is not CLOCK), _UPDATED),
    ItemsTable: (_ID, *(_PRICE if role is PRICE else role for role in ITEMS[1:])),
    CategoriesTable: (
        ITEM,
        Role("categories", "category_column", (*CATEGORIES.spellings, "tag|name"), required=True),
    ),
    BlockedTable: (_ID, Role("title", "reason_column", ("(block(ed)?)?reason",))),
}


def find_columns(
    given: SourceTable, relation: Relation, key: str, guessed: Mapping[str, str]
) -> dict[str, str]:
    """The column for each role that has one. `key` is the setting that holds `given`, and
    `guessed` has the columns that the last mirror found for the settings that name none.

    The choice is the same each night: values have no say, and a role that had no column gets none.
    """
    roles = ROLES[type(given)]
    for role in roles:
        earlier = guessed.get(role.setting) if getattr(given, role.setting) is None else None
        if earlier in ("", *relation.columns, *relation.withheld):
            given = given.model_copy(update={role.setting: earlier})
        elif earlier and role is not _UPDATED:
            raise BadSettings(
                f"{relation.name} has lost its column {quote(earlier)}, which held the "
                f"{label(role.name)}. Name the new one in {key}.{role.setting}"
                + ("." if role.required else ', or set that to "" to do without.')
            )
        _check_grant(given, role, relation, key)
    with advice_for(key, BadSettings):
        return _find(given, dict.fromkeys(relation.columns, ()), roles, relation.name)


def _check_grant(given: SourceTable, role: Role, relation: Relation, key: str) -> None:
    """A column without a grant is passed over, unless the rows would mean something else."""
    needed = role.required or role.name in _TELLING or getattr(given, role.setting)
    withheld = columns.matches(relation.withheld, role, given)
    if needed and withheld and not columns.matches(relation.columns, role, given):
        raise NotAllowed(
            f"The role may not read the column {quote(withheld[0])} of {relation.name}. Grant it"
            f" SELECT on that column, or set {key}.{role.setting}."
        )


def check_new_columns(
    given: SourceTable, relation: Relation, found: Mapping[str, str], key: str
) -> None:
    """Raises for a column that `find_columns` would take, were this the first mirror."""
    settled = (*found.values(), *columns.ignored_columns(relation.columns, given))
    free = [name for name in relation.columns if name not in settled]
    for role in ROLES[type(given)]:
        vacant = role.name not in found and role is not _UPDATED
        if vacant and (fitting := columns.matches(free, role, given)):
            raise BadData(
                f"{relation.name}: the new column {quote(fitting[0])} is left out. To use it, name"
                f" it in {key}.{role.setting}; or else list it in {key}.ignore_columns."
            )


def guess_columns(given: SourceTable, sample: Sample, rated: Collection[str]) -> dict[str, str]:
    """By names and values, leaving out each role that has no column, or several."""
    roles: Roles = ()
    for role in ROLES[type(given)]:
        with suppress(BadData):
            _find(given, sample, (*roles, role), "", rated)
            roles = (*roles, role)
    return _find(given, sample, roles, "", rated)


def check_columns(
    given: SourceTable,
    sample: Sample,
    found: Mapping[str, str],
    rated: Collection[str],
    origin: str,
    key: str,
) -> None:
    """The rule for files. `rated` are the item ids that ratings use."""
    with advice_for(key):
        doubts.check_columns(sample, found, ROLES[type(given)], given, origin)
    if rated and (better := guess_columns(given, sample, rated)["item_id"]) != found["item_id"]:
        raise BadData(
            f"{origin}: the rated ids are in the column {quote(better)}, not in "
            f"{quote(found['item_id'])}. Name the right one in {key}.item_column."
        )


def _find(
    given: SourceTable, sample: Sample, roles: Roles, origin: str, rated: Collection[str] = ()
) -> dict[str, str]:
    own = [role for role in roles if role is not _UPDATED]
    found = columns.find_columns(sample, own, given, origin, rated=rated)
    if _UPDATED in roles:  # It may be the column of another role too.
        found |= columns.find_columns(sample, [_UPDATED], given, origin)
    return found


@contextmanager
def advice_for(key: str, kind: type[BadData | BadSettings] = BadData) -> Iterator[None]:
    try:
        yield
    except BadData as error:
        setting = r"files\.(?:item_(?=price))?(\w+_columns?|unrated|guest_id)"
        raise kind(re.sub(setting, rf"{key}.\1", str(error))) from None
