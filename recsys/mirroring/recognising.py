"""What `init` makes of the tables that it is given: ratings, events, or orders with their lines."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from recsys.data.columns import Sample, matches, plain, words
from recsys.data.roles import ITEM, SESSION, USER
from recsys.errors import BadData
from recsys.mirroring.snapshot import SAMPLED_ITEMS, SAMPLED_RATINGS, Described
from recsys.mirroring.source import Link, Relation, Source, quoted
from recsys.mirroring.source_columns import check_columns, guess_columns
from recsys.settings.source import EventsTable, ItemsTable, RatingsTable

KEY = "its name, and --db or --source"
OPINIONS = "review|rating|vote|like|thumb|feedback"
# By the words in a table's name. The first that fits counts.
KINDS = {
    "return": "return|refund",
    "view": "(page)?view|click|visit",
    "cart": "cart|basket|wish ?list",
    "purchase": "order|purchase|sale|invoice|transaction",
}
OF_A_LINE = "item_id", "quantity", "value", "price"  # An order's own would be its totals.
ALIASES = {"rated_at": "happened_at", "price": "unit_price", "payment": "payment_status"}


@dataclass(frozen=True)
class _Table:
    relation: Relation
    name: str  # as a link to it has it
    sample: Sample
    found: dict[str, str]  # the column of each role of events


def recognise(
    source: Source, logs: Sequence[str], items: str | None
) -> tuple[list[Described], dict[str, str]]:
    """The sections, and for some of them, by their names, what their columns leave in doubt."""
    named = [_looked_at(source, name) for name in logs]
    catalogue = source.describe(ItemsTable(table=items), KEY) if items else None
    listed = source.name_of(catalogue) if catalogue else None
    orders = {table.name: _link_to_order(source, table, named, listed) for table in named}
    joined = {link.table for link in orders.values() if link}
    alone = [table for table in named if table.name not in joined]
    apart = sum("session_id" in t.found or bool(orders[t.name]) for t in alone) > 1

    sections, doubts, rated = [], {}, set[str]()
    for table in alone:
        section = _section(source, table, orders[table.name], listed, apart)
        sections.append(section)
        found = section.columns
        if "item_id" in found and {"user_id", "session_id"} & set(found):
            sample = source.sample(section.relation, SAMPLED_RATINGS)
            rated.update(filter(None, sample[found["item_id"]]))
            if doubt := _doubt(section, sample):
                doubts[section.relation.name] = doubt
    if catalogue:
        given = ItemsTable(table=items)
        found = guess_columns(given, source.sample(catalogue, SAMPLED_ITEMS), rated)
        sections.append(Described("source.items", given, catalogue, found))
    return sections, doubts


def _looked_at(source: Source, name: str) -> _Table:
    relation = source.describe(given := EventsTable(table=name), KEY)
    sample = source.sample(relation, SAMPLED_RATINGS)
    return _Table(relation, source.name_of(relation), sample, guess_columns(given, sample, ()))


def _words_of(table: _Table) -> str:
    return words(table.relation.name.rpartition(".")[2])


def _is_called(pattern: str, table: _Table) -> bool:
    return bool(re.search(rf"\b({pattern})s?\b", _words_of(table)))


def _holds_ratings(table: _Table) -> bool:
    found = guess_columns(RatingsTable(table=table.name), table.sample, ())
    return "rating" in found or _is_called(OPINIONS, table)


def _link_to_order(
    source: Source, lines: _Table, named: Sequence[_Table], listed: str | None
) -> Link | None:
    """By a foreign key, or else by a column that is called after another of the named tables."""
    if _holds_ratings(lines):
        return None
    links, given = source.links(lines.name), EventsTable(table=lines.name)
    for other in named:
        called = _words_of(other).rpartition(" ")[2].removesuffix("s") + "id"
        for column in (name for name in lines.sample if plain(name) == called):
            keys = (name for name in other.sample if plain(name) in ("id", called))
            links += [Link(column, other.name, key) for key in keys]
    item = replace(ITEM, spellings=ITEM.spellings[:2])  # only an id or a code
    heads = {table.name for table in named if not matches(list(table.sample), item, given)}
    for link in (link for link in links if link.table not in (listed, lines.name)):
        needed = "user_id" not in lines.found and matches([link.column], SESSION, given)
        if (needed or link.table in heads) and not matches([link.column], USER, given):
            return link
    return None


def _section(
    source: Source, table: _Table, order: Link | None, listed: str | None, apart: bool
) -> Described:
    """With `apart`, other sections have sessions too, which an order's number must not meet."""
    head = _looked_at(source, order.table) if order else None
    kinds = (k for t in (table, head) for k, called in KINDS.items() if t and _is_called(called, t))
    kind = next(kinds, None)
    if _holds_ratings(table) or not (kind or head or {"kind", "quantity"} & set(table.found)):
        rated = RatingsTable(table=table.relation.name)
        found = guess_columns(rated, table.sample, ())
        return Described("source.ratings", rated, table.relation, found)

    path = _path_to_items(source, table, order, listed)
    if len(path) == 1:
        table = replace(table, found=table.found | {"item_id": path[0].column})
    given, relation, found = EventsTable(table=table.relation.name), table.relation, table.found
    if len(path) > 1 or (head and "item_id" in found):
        given, relation, found = _joined(source, table, order, head, path, apart)
    given = given.model_copy(update={"kind": None if "kind" in found else kind})
    return Described("source.events", given, relation, found)


def _path_to_items(
    source: Source, lines: _Table, order: Link | None, listed: str | None
) -> list[Link]:
    """The foreign key to the catalogue, or two that lead there, as through a table of variants."""
    links = [link for link in source.links(lines.name) if link != order]
    paths = [[link] for link in links if link.table == listed]
    if not re.fullmatch(ITEM.spellings[0], plain(lines.found.get("item_id", ""))):
        paths += [[a, b] for a in links for b in source.links(a.table) if b.table == listed]
    usual = (path for path in paths if path[0].column == lines.found.get("item_id"))
    return next(usual, paths[0] if paths else [])


def _joined(
    source: Source,
    lines: _Table,
    order: Link | None,
    head: _Table | None,
    path: Sequence[Link],
    apart: bool,
) -> tuple[EventsTable, Relation, dict[str, str]]:
    """A query of the columns that have a role, and of those that a load would ask about."""
    values = {role: f"line.{quoted(name)}" for role, name in lines.found.items()}
    tables, sql = {"line": lines}, f"FROM {lines.relation.sql} AS line"
    if order and head:
        tables["head"] = head
        theirs = {r: f"head.{quoted(n)}" for r, n in head.found.items() if r not in OF_A_LINE}
        if "status" in values and "status" in theirs:
            values["payment"] = values["status"]
        own = {role: values[role] for role in ("kind", "refunded") if role in values}
        key = f"head.{quoted(order.key)}"
        values |= theirs | own | {"session_id": f"'order ' || {key}" if apart else key}
        sql += f"\nJOIN {head.relation.sql} AS head ON {key} = line.{quoted(order.column)}"
    if len(path) > 1:
        between = source.describe(EventsTable(table=path[0].table), KEY).sql
        values["item_id"] = f"variant.{quoted(path[1].column)}"
        same = f"variant.{quoted(path[0].key)} = line.{quoted(path[0].column)}"
        sql += f"\nJOIN {between} AS variant ON {same}"
    found = {role: ALIASES.get(role, role) for role in values}
    taken = {found[role]: value for role, value in values.items()}
    name = " joined to ".join(table.relation.name for table in tables.values())

    def query(columns: dict[str, str]) -> tuple[EventsTable, Relation, dict[str, str]]:
        listed = ",\n       ".join(f"{value} AS {alias}" for alias, value in columns.items())
        given = EventsTable(query=f"SELECT {listed}\n{sql}", kind="purchase")
        return given, replace(source.describe(given, KEY), name=name), found

    others = {
        f"{alias} {column}"[:63]: f"{alias}.{quoted(column)}"
        for alias, table in tables.items()
        for column in table.sample
        if f"{alias}.{quoted(column)}" not in values.values()
    }
    given, wide, _ = query(taken | {quoted(alias): value for alias, value in others.items()})
    sample, section = source.sample(wide, SAMPLED_RATINGS), Described("", given, wide, found)
    chosen = {alias: sample[alias] for alias in taken}
    for alias, value in others.items() if not _doubt(section, chosen) else ():
        if _doubt(section, chosen | {alias: sample[alias]}):
            taken[quoted(alias)] = value
    return query(taken)


def _doubt(section: Described, sample: Sample) -> str | None:
    try:
        check_columns(
            section.given, sample, section.columns, (), section.relation.name, section.key
        )
    except BadData as doubt:
        return str(doubt)
    return None
