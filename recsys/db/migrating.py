"""Creates or upgrades the schema, and tells whether it is the one that this code expects."""

from itertools import count
from typing import Any

import sqlalchemy as sa

from recsys.db.connecting import connect
from recsys.db.database import Database, Locked
from recsys.db.tables import OURS, VERSION_TABLE, Tables
from recsys.errors import BadSettings, TryLater, WrongSchema
from recsys.settings import Settings
from recsys.settings.section import IdType

REVISION = "0002"
MOST_ATTEMPTS = 4  # few, since readers queue behind each one that waits for a lock


def migrate(settings: Settings) -> tuple[str, str | None, list[str]]:
    """Returns the database's name, the version that it had, and the ids that were widened."""
    attempts = count(1)

    def run(sql: sa.Connection) -> tuple[str | None, list[str]]:
        db.take_turn(sql)
        before = version_of(db, sql, Tables(db, sql))
        try:
            with db.translating():
                upgrade(db, sql)
                widened = _widen(db, sql)
        except Locked as error:
            if next(attempts) < MOST_ATTEMPTS:
                raise
            raise TryLater(str(error)) from None
        checked_id_types(db, sql)
        return before, widened

    with connect(settings) as db:
        return str(db), *db.write(run)


def upgrade(
    db: Database, sql: sa.Connection, id_types: tuple[IdType, IdType] = ("bigint", "bigint")
) -> None:
    """`id_types` serve a new schema, where no setting states them."""
    from alembic import command
    from alembic.config import Config
    from alembic.util import CommandError

    config = Config(attributes={"db": db, "connection": sql, "id_types": id_types})
    config.set_main_option("script_location", "recsys.migrations:.")
    try:
        command.upgrade(config, "head")
    except CommandError:
        if (version := version_of(db, sql, Tables(db, sql))) is None:
            raise
        raise wrong_version(db, version) from None


def version_of(db: Database, sql: sa.Connection, tables: Tables) -> str | None:
    if VERSION_TABLE not in tables:
        return None
    # Named with its schema, so that a role which may not use that is told so.
    table = sa.table(VERSION_TABLE, sa.column("version_num"), schema=db.schema)
    return sql.execute(sa.select(table)).scalar()


def wrong_version(db: Database, version: str) -> WrongSchema:
    found = f"The schema in {db} is at version {version}, and this recsys needs {REVISION}."
    if version < REVISION:
        return WrongSchema(f"{found} Run `recsys migrate`.")
    return WrongSchema(f"{found} Install a newer recsys, with `pip install --upgrade`.")


def checked_id_types(db: Database, sql: sa.Connection) -> dict[str, IdType]:
    """The schema's id types. A setting that contradicts them is an error."""
    found = _id_types(sql)
    for column, stored in found.items():
        if (wanted := getattr(db.settings, f"{column}_type")) not in (None, stored):
            advice = "Drop the setting, or use a new database or schema."
            if (stored, wanted) == ("integer", "bigint"):
                advice = "Run `recsys migrate` with that setting, to widen the ids."
            raise BadSettings(f"Setting {column}_type is {wanted}, but {db} has {stored}. {advice}")
    return found


def _id_types(sql: sa.Connection) -> dict[str, IdType]:
    found = sql.exec_driver_sql("SELECT user_id_type, item_id_type FROM recsys_state").one()
    return {"user_id": found.user_id_type, "item_id": found.item_id_type}


def _widen(db: Database, sql: sa.Connection) -> list[str]:
    """Widens the ids that are `integer` in the schema and `bigint` in the settings; names them."""
    narrow = [
        column
        for column, stored in _id_types(sql).items()
        if (stored, getattr(db.settings, f"{column}_type")) == ("integer", "bigint")
    ]
    if narrow:
        tables = Tables(db, sql)
        columns = (column for table in tables.named(OURS) for column in table.c)
        db.widen(sql, [column for column in columns if _holds_narrow_ids(column, narrow)])
        sql.execute(tables.recsys_state.update().values({f"{c}_type": "bigint" for c in narrow}))
    return narrow


def _holds_narrow_ids(column: sa.Column[Any], ids: list[str]) -> bool:
    """Whether the column holds such ids in 32 bits, as the array `because_item_id` may."""
    kind = getattr(column.type, "item_type", column.type)
    return column.name.endswith(tuple(ids)) and type(kind) is sa.Integer
