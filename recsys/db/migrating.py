"""Creates or upgrades the schema, and tells whether it is the one that this code expects."""

import sqlalchemy as sa

from recsys.db.connecting import connect
from recsys.db.database import Database, Locked
from recsys.db.tables import VERSION_TABLE, Tables
from recsys.errors import BadSettings, TryLater, WrongSchema
from recsys.settings import Settings
from recsys.settings.section import IdType

REVISION = "0002"


def migrate(settings: Settings) -> tuple[str, str | None]:
    """Returns the database's name, and the version that it had."""

    def run(sql: sa.Connection) -> str | None:
        db.take_turn(sql)
        before = version_of(Tables(db, sql), sql)
        try:
            with db.translating():
                upgrade(db, sql)
        except Locked as error:  # not tried again, since readers queue behind each attempt
            raise TryLater(str(error)) from None
        checked_id_types(db, sql)
        return before

    with connect(settings) as db:
        return str(db), db.write(run)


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
        if (version := version_of(Tables(db, sql), sql)) is None:
            raise
        raise wrong_version(db, version) from None


def version_of(tables: Tables, sql: sa.Connection) -> str | None:
    if VERSION_TABLE not in tables:
        return None
    return sql.exec_driver_sql(f"SELECT version_num FROM {VERSION_TABLE}").scalar()


def wrong_version(db: Database, version: str) -> WrongSchema:
    found = f"The schema in {db} is at version {version}, and this recsys needs {REVISION}."
    if version < REVISION:
        return WrongSchema(f"{found} Run `recsys migrate`.")
    return WrongSchema(f"{found} Install a newer recsys, with `pip install --upgrade`.")


def checked_id_types(db: Database, sql: sa.Connection) -> dict[str, IdType]:
    """Those of the schema, which no setting may contradict."""
    found = sql.exec_driver_sql("SELECT user_id_type, item_id_type FROM recsys_state").one()
    for name, stored in found._asdict().items():
        if getattr(db.settings, name) not in (None, stored):
            raise BadSettings(
                f"Setting {name} is {getattr(db.settings, name)}, but {db} was created with"
                f" {stored}. Drop the setting, or use a new database or schema."
            )
    return {"user_id": found.user_id_type, "item_id": found.item_id_type}
