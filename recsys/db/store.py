"""Opens the database that the settings name, checks its schema, and runs transactions on it."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

import sqlalchemy as sa

from recsys.db.connecting import connect
from recsys.db.database import Database, Result
from recsys.db.migrating import REVISION, checked_id_types, upgrade, version_of, wrong_version
from recsys.db.tables import Tables
from recsys.db.transaction import Transaction
from recsys.errors import WrongSchema
from recsys.settings import Settings
from recsys.settings.section import IdType


@dataclass(frozen=True)
class Store:
    """A database whose schema is the one that this code expects."""

    db: Database
    tables: Tables
    id_types: Mapping[str, IdType]  # of "user_id" and "item_id"

    def __str__(self) -> str:
        return str(self.db)

    @property
    def settings(self) -> Settings:
        return self.db.settings

    def redact(self, text: str) -> str:
        """The text without the database's password."""
        return self.db.redact(text)

    def read(self, work: Callable[[Transaction], Result]) -> Result:
        """Runs `work` on one snapshot, and again after a fault that may pass."""
        return self.db.read(lambda sql: work(self._on(sql)))

    def write(self, work: Callable[[Transaction], Result], wait: float | None = None) -> Result:
        """`work` must be safe to repeat: a commit can succeed although its answer is lost.

        After `wait` seconds behind a lock, it lets go of its own locks and starts again.
        """
        return self.db.write(lambda sql: work(self._on(sql)), wait)

    @contextmanager
    def reading(self) -> Iterator[Transaction]:
        """As `read`, but tried only once."""
        with self.db.reading() as sql:
            yield self._on(sql)

    @contextmanager
    def writing(self, hurry: bool = False) -> Iterator[Transaction]:
        """Tried only once. In a `hurry`, it gives up soon if a lock is in the way."""
        with self.db.writing(hurry) as sql:
            yield self._on(sql)

    def _on(self, sql: sa.Connection) -> Transaction:
        return Transaction(self.db, self.tables, self.id_types, sql)


@contextmanager
def open_store(settings: Settings) -> Iterator[Store]:
    with connect(settings) as db:
        if (store := _existing(db)) is None:
            raise WrongSchema(
                f"{db} has no recsys tables. Run `recsys load` or `recsys migrate` first,"
                " or check the settings db and db_schema."
            )
        yield store


def has_schema(settings: Settings) -> bool:
    with connect(settings) as db:
        return _existing(db) is not None


@contextmanager
def loading(
    settings: Settings, id_types: Callable[[], tuple[IdType, IdType]], dry_run: bool
) -> Iterator[tuple[Transaction, bool]]:
    """The one transaction of a load or a mirror, and whether it created the schema.

    `id_types` gives those of users and items for a new schema.
    """
    with connect(settings) as real:
        address = "sqlite:///:memory:" if dry_run and not real.exists() else None
    with connect(settings, address) as db:
        if db.exists():
            db.read(lambda sql: None)  # waits out a brief outage
        with db.writing() as sql:
            db.take_turn(sql)
            if created := (store := _find(db, sql)) is None:
                upgrade(db, sql, id_types())
                store = _find(db, sql)
            assert store is not None
            yield store._on(sql), created
            if dry_run:
                sql.rollback()


def _existing(db: Database) -> Store | None:
    return db.read(lambda sql: _find(db, sql)) if db.exists() else None


def _find(db: Database, sql: sa.Connection) -> Store | None:
    """None for a database without our schema."""
    tables = Tables(db, sql)
    if (version := version_of(db, sql, tables)) is None:
        return None
    if version != REVISION:
        raise wrong_version(db, version)
    return Store(db, tables, checked_id_types(db, sql))
