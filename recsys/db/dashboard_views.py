"""Reads the `dashboard_*` views, as any BI tool does."""

from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from recsys.db.lookups import Found
from recsys.db.schema.columns import TIME
from recsys.db.store import Store

PREFIX = "dashboard_"


@dataclass(frozen=True)
class Column:
    name: str
    type: str | None  # SQLite gives a computed column none
    comment: str | None


@dataclass(frozen=True)
class View:
    comment: str | None
    columns: list[Column]


def unlike_markup(column: str) -> str:
    """An expression for a column's text with an invisible soft hyphen after each `<`."""
    return f"replace({column}, '<', '<\N{SOFT HYPHEN}')"


def describe(store: Store, connection: sa.Connection) -> dict[str, View]:
    found, dialect, schema = sa.inspect(connection), connection.dialect, store.db.schema

    def column(facts: Any) -> Column:
        typed = not isinstance(facts["type"], sa.types.NullType)
        kind = facts["type"].compile(dialect) if typed else None
        return Column(facts["name"], kind, facts.get("comment"))

    return {
        name: View(
            found.get_table_comment(name, schema)["text"] if dialect.supports_comments else None,
            [column(facts) for facts in found.get_columns(name, schema)],
        )
        for name in found.get_view_names(schema)
        if name.startswith(PREFIX)
    }


def read(
    store: Store,
    connection: sa.Connection,
    view: str,
    *order: str,
    most: int | None = None,
    since_run: int | None = None,
    **equal: Any,
) -> Found:
    """Rows of `dashboard_<view>`. A minus before a column of `order` puts the greatest first."""
    user = store.tables.ratings.c.user_id.type
    kinds = {"user_id": user, "started_at": TIME, "finished_at": TIME, "rated_at": TIME}
    source = sa.table(PREFIX + view)
    names = connection.execute(sa.select(sa.text("*")).select_from(source).limit(0)).keys()
    c = {name: sa.column(name, kinds.get(name)) for name in names}

    def sort_key(name: str) -> Any:
        column = c[name.lstrip("-")]
        key = store.db.instant(column) if column.name.endswith("_at") else column
        return (key.desc() if name.startswith("-") else key.asc()).nulls_last()

    query = sa.select(*c.values()).select_from(source).order_by(*map(sort_key, order)).limit(most)
    query = query.where(*(c[name] == value for name, value in equal.items()))
    if since_run is not None:
        query = query.where(c["run_id"] >= since_run)
    return [row._asdict() for row in connection.execute(query)]
