"""`init`: writes a commented settings file, with what it can tell of the application's tables."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from recsys.db.addresses import with_full_path, without_password
from recsys.errors import CannotWrite
from recsys.mirroring.opening import read_source
from recsys.mirroring.recognising import recognise
from recsys.mirroring.snapshot import Described, declared_id_types
from recsys.mirroring.source import Source
from recsys.mirroring.source_columns import ROLES
from recsys.settings import DEFAULT_FILE, Settings
from recsys.settings.section import IdType
from recsys.settings.source import EventsTable

HEAD = """\
# Settings for recsys. A flag or a RECSYS_* variable overrides each.

# The database for the lists. Keep its password in ~/.pgpass, or the whole URL in RECSYS_DB.
{db}
{db_schema}

# The types of ids: integer, bigint, text or uuid. Later, only integer can become bigint.
{user_id_type}
{item_id_type}

# scale = 5        # the top of the ratings' scale; by default, told from the ratings
# top_n = 50       # the length of each user's list
# repeats = false  # true also recommends what a user has already bought or liked

# `recsys load` and `recsys train` mirror the tables below, and only read them.
# A column is given by its name, and "" ignores it.
{source}
"""
EXAMPLES = {
    "[[source.ratings]]": 'table = "app.reviews"  # or query = "SELECT ..."\n'
    'user_column = "customer_id"\nitem_column = "product_id"\nrating_column = "stars"\n'
    'time_column = "created_at"',
    "[[source.events]]": 'table = "app.page_views"\nkind = "view"  # or kind_column\n'
    'user_column = "customer_id"\nitem_column = "product_id"\nsession_column = "visit_id"',
    "[source.items]": 'table = "app.products"\nitem_column = "id"\ntitle_column = "name"',
    "[source.categories]": 'table = "app.product_tags"\nitem_column = "product_id"\n'
    'category_column = "tag"',
    "[source.blocked]": 'table = "app.products"\nwhere = "NOT in_stock"\nitem_column = "id"',
}
IF_EMPTY = {
    "rating_column": "none was recognised, so each row is a like",
    "time_column": "none was recognised",
    "updated_column": "`recsys refresh` goes by time_column",
}


@dataclass(frozen=True)
class Initialised:
    path: Path
    columns: dict[str, dict[str, str]]  # of each table, by their setting
    to_fill_in: list[str]
    password_left_out: bool
    doubts: list[str]  # what will stop a load until a setting settles it
    kinds: dict[str, str]  # of all the rows of each table of events that has no such column


def init(
    settings: Settings,
    ratings: Sequence[str] = (),
    items: str | None = None,
    *,
    source_db: str | None = None,
    path: str | PathLike[str] = DEFAULT_FILE,
) -> Initialised:
    """`ratings` names tables of ratings or events, and `items` that of items.

    They are in `source_db`, or else in the setting `db`.
    """
    file = Path(path)
    if file.exists():
        raise CannotWrite(f"{file} exists. Edit it, or name another file with --config.")
    logs = list(filter(None, ratings))
    named = bool(logs or items)

    def look(source: Source) -> tuple[list[Described], dict[str, str], dict[str, IdType]]:
        tables, doubts = recognise(source, logs, items)
        return tables, doubts, declared_id_types(source, tables)

    tables, doubts, id_types = read_source(settings, source_db, look) if named else ([], {}, {})
    urls = {url: without_password(settings, url) for url in (settings.db, source_db) if url}
    apart = _line(
        "db", source_db and with_full_path(urls[source_db]), "postgresql://reader@host/app"
    )
    # Even the default: from another folder, `train` would mirror into a new file, and succeed.
    state_db = named or "db" in settings.model_fields_set
    text = HEAD.format(
        db=_line("db", state_db and with_full_path(urls[settings.db]), settings.db),
        db_schema=_line(
            "db_schema", settings.db_schema != "recsys" and settings.db_schema, "recsys"
        ),
        **{
            f"{role}_type": _line(
                f"{role}_type", getattr(settings, f"{role}_type") or id_types.get(role), "bigint"
            )
            for role in ("user_id", "item_id")
        },
        source=_commented(f"[source]\n{apart}  # or RECSYS_SOURCE__DB; by default, db", not named),
    )
    try:
        with file.open("x", encoding="utf-8") as written:
            written.write("\n".join([text, *_sections(tables, doubts)]))
    except OSError as error:
        raise CannotWrite(f"{file}: {error.strerror}.") from None
    found = {table.relation.name: _by_setting(table) for table in tables}
    events = (table for table in tables if isinstance(table.given, EventsTable))
    kinds = {
        t.relation.name: vars(t.given)["kind"] or "purchase"
        for t in events
        if "kind" not in t.columns
    }
    return Initialised(
        file,
        {name: {key: c for key, c in columns.items() if c} for name, columns in found.items()},
        [
            f"{k} of {name}"
            for name, columns in found.items()
            for k in columns
            if columns[k] is None
        ],
        any(url != shown for url, shown in urls.items()),
        list(doubts.values()),
        kinds,
    )


def _by_setting(table: Described) -> dict[str, str | None]:
    """None stands for a column that the user has to name."""
    roles = ROLES[type(table.given)]
    columns = {r.setting: table.columns.get(r.name, None if r.required else "") for r in roles}
    if not isinstance(table.given, EventsTable):
        return columns
    if not columns["user_column"] and not columns["session_column"]:
        columns["user_column"] = None
    return {key: name for key, name in columns.items() if name != "" or key in IF_EMPTY}


def _sections(tables: list[Described], doubts: dict[str, str]) -> Iterator[str]:
    for heading, example in EXAMPLES.items():
        given = [table for table in tables if table.key == heading.strip("[]")]
        for table in given:
            lines = [heading, *_rows_of(table)]
            if doubt := doubts.get(table.relation.name, ""):
                lines.append(f"# To settle: {' '.join(doubt.split())}")
            for key, column in _by_setting(table).items():
                note = "name it" if column is None else "" if column else IF_EMPTY.get(key)
                line = f"{key} = {_string(column or '')}{f'  # {note}' if note else ''}"
                # Written out, a guess would count as the user's answer to a doubt, now or later.
                unsure = key in ("rating_column", "time_column") and (key in doubt or not column)
                lines.append(_commented(line, unsure))
            yield "\n".join(lines) + "\n"
        if not given:
            yield _commented(f"{heading}\n{example}") + "\n"


def _rows_of(table: Described) -> Iterator[str]:
    """The settings that say which rows a section has, and of what kind."""
    if query := table.given.query:
        plain = "'''" not in query and query.replace("\n", "").isprintable()
        yield f"query = '''\n{query}\n'''" if plain else f"query = {_string(query)}"
    else:
        names = _string(", ".join(table.relation.columns))[1:-1]
        yield f"table = {_string(table.relation.name)}  # {names}"
    if isinstance(table.given, EventsTable) and table.given.kind:
        yield f'kind = "{table.given.kind}"  # of every row'


def _line(key: str, value: str | bool | None, example: str) -> str:
    return f"{key} = {_string(value)}" if isinstance(value, str) else f'# {key} = "{example}"'


def _commented(text: str, wanted: bool = True) -> str:
    return (
        "\n".join(f"# {line.removeprefix('# ')}" for line in text.split("\n")) if wanted else text
    )


def _string(text: str) -> str:
    """TOML's strings are JSON's, but for one control character."""
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")
