"""Reads the `dashboard_*` views, as any BI tool does."""

from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from recsys.db.lookups import Found
from recsys.db.verbs import Verbs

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


class DashboardViews(Verbs):
    def describe(self) -> dict[str, View]:
        found, dialect, schema = sa.inspect(self.sql), self.sql.dialect, self.db.schema

        def column(facts: Any) -> Column:
            typed = not isinstance(facts["type"], sa.types.NullType)
            kind = facts["type"].compile(dialect) if typed else None
            return Column(facts["name"], kind, facts.get("comment"))

        def view(name: str) -> View:
            about = found.get_table_comment(name, schema) if dialect.supports_comments else None
            columns = list(map(column, found.get_columns(name, schema)))
            return View(about["text"] if about else None, columns)

        return {n: view(n) for n in found.get_view_names(schema) if n.startswith(PREFIX)}

    def may_read(self, view: str) -> bool:
        """Whether the role has the grant on `dashboard_<view>`. SQLite has no roles."""
        if self.db.schema is None:
            return True
        return bool(
            self.sql.scalar(sa.select(sa.func.has_table_privilege(PREFIX + view, "SELECT")))
        )

    def read(
        self,
        view: str,
        *order: str,
        most: int | None = None,
        since_run: int | None = None,
        **equal: Any,
    ) -> Found:
        """Rows of `dashboard_<view>`. A minus before a name in `order` puts the greatest first."""
        rows = self.tx.view(PREFIX + view)

        def sort_key(name: str) -> Any:
            column = rows.c[name.lstrip("-")]
            key = self.db.instant(column) if isinstance(column.type, sa.DateTime) else column
            return (key.desc() if name.startswith("-") else key.asc()).nulls_last()

        query = rows.select().filter_by(**equal).order_by(*map(sort_key, order)).limit(most)
        if since_run is not None:
            query = query.where(rows.c.run_id >= since_run)
        return [row._asdict() for row in self.sql.execute(query)]
