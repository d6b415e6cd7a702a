"""Column types, as each database spells them."""

from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql
from sqlalchemy.types import TypeEngine

from recsys.settings.section import IdType

ID_TYPES: dict[IdType, TypeEngine[Any]] = {
    "integer": sa.Integer().with_variant(sa.BigInteger(), "sqlite"),
    "bigint": sa.BigInteger(),
    "text": sa.Text(),
    "uuid": sa.Uuid(as_uuid=False).with_variant(sa.Text(), "sqlite"),
}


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
JSON = postgresql.JSONB(none_as_null=True).with_variant(sa.JSON(none_as_null=True), "sqlite")
VECTOR = postgresql.ARRAY(sa.REAL).with_variant(sa.JSON(), "sqlite")


def key(name: str, kind: TypeEngine[Any] | type[TypeEngine[Any]]) -> sa.Column[Any]:
    return sa.Column(name, kind, primary_key=True, autoincrement=False)


def required(name: str, kind: TypeEngine[Any] | type[TypeEngine[Any]]) -> sa.Column[Any]:
    return sa.Column(name, kind, nullable=False)
