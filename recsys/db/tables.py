"""Which tables are ours. Migrations build them, and the database's catalogue gives their columns.

The application may keep tables of its own beside ours, and add columns to ours. So a table's job
is listed here, and never guessed from its name or its columns.
"""

from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql
from sqlalchemy.types import NullType, TypeEngine

from recsys.db.database import Database
from recsys.errors import WrongSchema

VERSION_TABLE = "recsys_version"  # the application may have an alembic_version of its own
# What users write.
INPUTS = ("ratings", "events", "items", "item_categories", "blocked_items", "hidden_items")
# `forget` deletes a user's rows from these, in this order.
ABOUT_USERS = (
    "ratings",
    "events",
    "adopted_events",
    "hidden_items",
    "changed_users",
    "mirror_ledger",
    "mirror_disowned",
    "experiment_members",
)
# What a run publishes for each user, and then for all. These rows go when their run does.
USER_RESULTS = (
    "run_lists",
    "run_user_vectors",
    "run_similar_users",
    "run_buy_again",
    "run_audience",
    "run_user_profiles",
)
RESULTS = (
    *USER_RESULTS,
    "run_items",
    "run_item_vectors",
    "run_item_profiles",
    "run_profile_links",
    "run_cells",
    "run_similar_items",
    "run_cart_links",
    "run_cart_weights",
    "run_bought_together",
    "run_category_lists",
    "run_topics",
    "run_omitted_items",
    "run_new_items",
    "run_models",
)
BOOKKEEPING = (
    VERSION_TABLE,
    "recsys_state",
    "recsys_reasons",
    "job_leases",
    "change_queue",
    "item_queue",
    "item_arrivals",
    "item_encodings",
    "hidden_expiry",
    "forgotten_users",
    "run_records",
    "run_metrics",
    "run_summaries",
    "run_mixes",
    "run_outcomes",
    "run_blocked_items",
    "experiment_records",
    "experiment_figures",
    "mirror_sources",
    "mirror_item_codes",
    "mirror_catalogue",
)
OURS = sorted({*INPUTS, *ABOUT_USERS, *RESULTS, *BOOKKEEPING})


class IsoTime(sa.TypeDecorator[datetime]):
    """SQLite's times: ISO 8601 text in UTC."""

    impl = sa.Text
    cache_ok = True

    def process_result_value(self, value: str | None, dialect: sa.Dialect) -> datetime | None:
        if value is None:
            return None
        try:
            moment = datetime.fromisoformat(value)
        except ValueError:  # SQLite also takes a Julian day, or 31 February
            return None
        return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


TIME = sa.DateTime(timezone=True).with_variant(IsoTime(), "sqlite")
TYPES: dict[str, TypeEngine[Any]] = {
    "boolean": sa.Boolean(),
    "smallint": sa.SmallInteger(),
    "integer": sa.Integer(),
    "bigint": sa.BigInteger(),
    "real": sa.REAL(),
    "double": sa.Double(),
    "double precision": sa.Double(),
    "text": sa.Text(),
    "uuid": sa.Uuid(as_uuid=False),
    "blob": sa.LargeBinary(),
    "bytea": sa.LargeBinary(),
    "json": sa.JSON(none_as_null=True),
    "jsonb": postgresql.JSONB(none_as_null=True),
    "timestamp with time zone": TIME,
}


class Tables:
    """Tables or views, as attributes or by name. Each is built at its first use.

    Names carry no schema: each transaction sets its search path.
    """

    def __init__(self, db: Database, sql: sa.Connection, names: Sequence[str] = OURS) -> None:
        self._db, self._built = db, dict[str, sa.Table]()
        self._columns = defaultdict[str, list[Any]](list)
        for table, *column in db.columns_of(sql, names):
            self._columns[table].append(column)

    def __contains__(self, name: str) -> bool:
        return name in self._columns

    def __getitem__(self, name: str) -> sa.Table:
        if name not in self:
            raise WrongSchema(f"{self._db} has lost the table {name}. Restore it from a backup.")
        if name not in self._built:
            columns = (
                sa.Column(column, _type(column, declared), primary_key=key, autoincrement=False)
                for column, declared, key in self._columns[name]
            )
            self._built.setdefault(name, sa.Table(name, sa.MetaData(), *columns))
        return self._built[name]

    def __getattr__(self, name: str) -> sa.Table:
        return self[name]

    def named(self, names: Sequence[str]) -> list[sa.Table]:
        return [self[name] for name in names]


def _type(column: str, declared: str) -> TypeEngine[Any]:
    """SQLite declares a time as text, so a time is known by its name."""
    if column.endswith(("_at", "until")):
        return TIME
    kind = TYPES.get(declared.removesuffix("[]"), NullType())
    return postgresql.ARRAY(kind) if declared.endswith("[]") else kind
