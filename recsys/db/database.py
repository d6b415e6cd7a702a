"""Transactions on either database, with its faults turned into errors that name the cause."""

import logging
import sqlite3
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from datetime import datetime
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

import sqlalchemy as sa

from recsys.errors import RecsysError, TryLater, Unreachable
from recsys.settings import Settings

if TYPE_CHECKING:
    import pyarrow as pa

Result = TypeVar("Result")
log = logging.getLogger("recsys")

FIRST_CONTACT_SECONDS = 2  # a server that has never answered is more likely misnamed than down
WAIT_SECONDS = 60  # for another writer's lock
HURRIED_SECONDS = 3


class Disconnected(Unreachable):
    """A fault that may pass."""


class Deadlocked(TryLater):
    """The database undid this transaction to let another finish."""


class Duplicate(RecsysError):
    """A row with this key is there already."""


class Bulk(Protocol):
    """Moves many rows at once, as Arrow tables."""

    def pack(self, table: sa.Table, rows: "pa.Table") -> Iterator[Any]:
        """Batches for `insert`. A list column is an array, a vector, or a ranked list's rows."""

    def insert(self, connection: sa.Connection, batch: Any) -> None: ...

    def read_ratings(
        self, connection: sa.Connection, table: sa.Table, where: sa.ColumnElement[bool] | None
    ) -> "pa.Table": ...


class Database(ABC):
    arrays: bool  # whether a list is stored as one row of arrays
    driver_error: type[Exception] = sqlite3.Error
    schema: str | None = None

    def __init__(self, url: sa.URL, engine: sa.Engine, settings: Settings) -> None:
        self.url, self.engine, self.settings = url, engine, settings
        self._answered = False

    def __str__(self) -> str:
        """Without the query, which may hold a password too."""
        return self.url.set(query={}).render_as_string(hide_password=True)

    def reading(self) -> AbstractContextManager[sa.Connection]:
        """A transaction that sees one snapshot."""
        return self._transaction(write=False)

    def writing(self, hurry: bool = False) -> AbstractContextManager[sa.Connection]:
        """In a `hurry`, it gives up soon if a lock is in the way."""
        return self._transaction(write=True, wait=HURRIED_SECONDS if hurry else WAIT_SECONDS)

    def read(self, work: Callable[[sa.Connection], Result]) -> Result:
        return self._retrying(work, write=False)

    def write(self, work: Callable[[sa.Connection], Result]) -> Result:
        """`work` must be safe to repeat: a commit can succeed although its answer is lost."""
        return self._retrying(work, write=True)

    def _retrying(self, work: Callable[[sa.Connection], Result], write: bool) -> Result:
        pause, first_fault = 0.1, None
        while True:
            try:
                with self._transaction(write) as connection:
                    return work(connection)
            except (Disconnected, Deadlocked) as fault:
                first_fault = first_fault or time.monotonic()
                patience = self.settings.retry_seconds
                if not self._answered:
                    patience = min(patience, FIRST_CONTACT_SECONDS)
                if time.monotonic() + pause > first_fault + patience:
                    raise
                log.debug("%s Trying again.", fault)
                time.sleep(pause)
                pause = min(2 * pause, 3)

    @contextmanager
    def _transaction(self, write: bool, wait: int = WAIT_SECONDS) -> Iterator[sa.Connection]:
        with self.translating(), self.engine.connect() as connection, connection.begin():
            self._answered = True
            self._begin(connection, write, wait)
            yield connection

    @contextmanager
    def translating(self) -> Iterator[None]:
        try:
            yield
        except (sa.exc.DBAPIError, self.driver_error) as error:
            cause = getattr(error, "orig", error)
            kind, advice = self._classify(cause)
            detail = str(cause).strip().partition("\n")[0].rstrip(".")
            for secret in filter(None, [self.url.password, self.url.query.get("password")]):
                detail = detail.replace(str(secret), "***") if len(secret) > 3 else detail
            raise kind(f"{self}: {detail}. {advice}".strip()) from None

    def exists(self) -> bool:
        """False where merely connecting would create the database."""
        return True

    @property
    @abstractmethod
    def bulk(self) -> Bulk: ...

    @abstractmethod
    def _begin(self, connection: sa.Connection, write: bool, wait: int) -> None: ...

    @abstractmethod
    def _classify(self, error: Any) -> tuple[type[RecsysError], str]:
        """The kind of failure, and what to do about it."""

    @abstractmethod
    def fetch(self, connection: sa.Connection, query: sa.Select[Any]) -> Any:
        """The driver's own cursor over the rows, for results too large to pass through more."""

    @abstractmethod
    def now(self, plus_seconds: float = 0) -> sa.ColumnElement[datetime]:
        """By the database's clock, which every host shares."""

    @abstractmethod
    def instant(self, time: sa.ColumnElement[Any]) -> sa.ColumnElement[Any]:
        """A time in a form that compares rightly, however it was spelled."""

    @abstractmethod
    def upsert(self, table: sa.Table) -> Any:
        """An INSERT that has `on_conflict_do_…`."""

    @abstractmethod
    def among(self, column: sa.ColumnElement[Any], ids: Sequence[Any]) -> sa.ColumnElement[bool]:
        """`column IN ids`, as one parameter however many there are."""

    @abstractmethod
    def take_turn(self, connection: sa.Connection) -> None:
        """Wait for any other load or migration, and keep the next one waiting until the commit."""

    @abstractmethod
    def prepare_for_schema(self, connection: sa.Connection) -> None:
        """Make the place where the tables go."""

    @abstractmethod
    def scratch_table(self, name: str, *columns: sa.Column[Any]) -> sa.Table:
        """A table to create and drop within one transaction."""

    @abstractmethod
    def first_fill(
        self, connection: sa.Connection, table: sa.Table
    ) -> AbstractContextManager[None]:
        """Speeds up filling a table that was created in this transaction."""

    @abstractmethod
    def analyse(self, connection: sa.Connection, tables: Sequence[sa.Table]) -> None:
        """Give the planner statistics."""

    def reclaim(self, tables: Sequence[sa.Table]) -> None:  # noqa: B027
        """Let later rows reuse the space of deleted ones."""
