"""Opens the database that the settings name, and checks its schema."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa
from propcache import cached_property

from recsys.db.connecting import connect
from recsys.db.database import Database
from recsys.db.schema.tables import REVISION, VERSION_TABLE, Tables
from recsys.errors import BadSettings, WrongSchema
from recsys.settings import Settings
from recsys.settings.section import IdType

if TYPE_CHECKING:
    import pyarrow as pa

    from recsys.db.bulk import Bulk


@dataclass(frozen=True)
class Store:
    """A database whose schema is the one that this code expects."""

    db: Database
    tables: Tables

    @cached_property
    def bulk(self) -> "Bulk":
        if self.db.arrays:
            from recsys.db.postgres.bulk import PostgresBulk

            return PostgresBulk(self.db)
        from recsys.db.sqlite.bulk import SqliteBulk

        return SqliteBulk(self.db)

    def state(self, connection: sa.Connection) -> sa.Row[Any]:
        return connection.execute(sa.select(self.tables.state)).one()

    def lock_state(self, connection: sa.Connection) -> sa.Row[Any]:
        """Whatever moves the pointer, or must not miss a tombstone, takes this lock.

        Jobs take it before any other, so that they cannot deadlock. A load, which is long, takes
        it last; `forget`, which may then meet the load's rows, gives way.
        """
        return connection.execute(sa.select(self.tables.state).with_for_update()).one()

    def insert(self, connection: sa.Connection, table: sa.Table, rows: "pa.Table") -> None:
        self.bulk.insert(connection, self.bulk.pack(table, rows))


@contextmanager
def open_store(settings: Settings) -> Iterator[Store]:
    with connect(settings) as db:
        store = db.read(lambda connection: find_store(db, connection)) if db.exists() else None
        if store is None:
            raise WrongSchema(
                f"{db} has no recsys tables. Run `recsys load` or `recsys migrate` first,"
                " or check the settings db and db_schema."
            )
        yield store


def find_store(db: Database, connection: sa.Connection) -> Store | None:
    """None for an empty database."""
    version = version_of(db, connection)
    if version is None:
        return None
    if version != REVISION:
        raise _wrong_version(db, version)
    found = connection.exec_driver_sql("SELECT user_id_type, item_id_type FROM recsys_state").one()
    for name, stored in found._asdict().items():
        if getattr(db.settings, name) not in (None, stored):
            raise BadSettings(
                f"Setting {name} is {getattr(db.settings, name)}, but {db} was created with"
                f" {stored}. Drop the setting, or use a new database or schema."
            )
    return Store(db, Tables(found.user_id_type, found.item_id_type, db.arrays))


def version_of(db: Database, connection: sa.Connection) -> str | None:
    if not sa.inspect(connection).has_table(VERSION_TABLE, db.schema):
        return None
    table = sa.table(VERSION_TABLE, sa.column("version_num"), schema=db.schema)
    version: str | None = connection.scalar(sa.select(table))
    return version


def upgrade(
    db: Database, connection: sa.Connection, id_types: tuple[IdType, IdType] = ("bigint", "bigint")
) -> Store:
    """Create or upgrade the schema. `id_types` serve a new one, where no setting states them."""
    from alembic import command
    from alembic.config import Config
    from alembic.util import CommandError

    config = Config(attributes={"db": db, "connection": connection, "id_types": id_types})
    config.set_main_option("script_location", "recsys.migrations:.")
    try:
        command.upgrade(config, "head")
    except CommandError:
        if (version := version_of(db, connection)) is None:
            raise
        raise _wrong_version(db, version) from None
    store = find_store(db, connection)
    assert store is not None
    return store


def _wrong_version(db: Database, version: str) -> WrongSchema:
    found = f"The schema in {db} is at version {version}, and this recsys needs {REVISION}."
    if version < REVISION:
        return WrongSchema(f"{found} Run `recsys migrate`.")
    return WrongSchema(f"{found} Install a newer recsys, with `pip install --upgrade`.")
