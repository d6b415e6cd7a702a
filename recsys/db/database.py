"""Transactions on either database, with its faults turned into errors that name the cause."""

import logging
import sqlite3
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from datetime import datetime
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import quote

import sqlalchemy as sa

from recsys.compute.cancellation import stop_if_cancelled
from recsys.errors import RecsysError, TryLater, Unreachable
from recsys.settings import Settings

if TYPE_CHECKING:
    from recsys.db.bulk import Bulk

Result = TypeVar("Result")
log = logging.getLogger("recsys")

FIRST_CONTACT_SECONDS = 5  # a server that has never answered is more likely misnamed than down
HURRIED_SECONDS = 3.0
ADOPT_ALL = "INSERT INTO adopted_events SELECT * FROM recsys_adoptions"


class Disconnected(Unreachable):
    """A fault that may pass."""


class Locked(TryLater):
    """Another transaction was in the way, and this one was undone."""


class Duplicate(RecsysError):
    """A row with this key is there already."""


class Database(ABC):
    arrays: bool  # whether a list is stored as one row of arrays
    renews_statistics: bool  # whether it analyses a table itself, as changes add up
    driver_error: type[Exception] = sqlite3.Error
    schema: str | None = None
    # For a table, the statements that derive from all its rows what its triggers would have.
    derived: Mapping[str, Sequence[str]] = {"events": [ADOPT_ALL]}

    def __init__(self, url: sa.URL, engine: sa.Engine, settings: Settings) -> None:
        self.url, self.engine, self.settings = url, engine, settings
        self._answered = False
        self._patience = settings.lease_seconds + settings.retry_seconds  # outlasts a frozen job

    def __str__(self) -> str:
        """The URL without its password, and without its options, which may hold one too."""
        return self.url.set(query={}).render_as_string(hide_password=True)

    def redact(self, text: str) -> str:
        """Stars out the password, unless it is so short that the gaps would give it away."""
        secrets = [self.url.password or ""]
        for name, values in self.url.normalized_query.items():
            secrets += values if name.endswith("password") else ()
        for secret in (secret for secret in secrets if len(secret) > 3):
            text = text.replace(secret, "***").replace(quote(secret, safe=""), "***")
        return text

    def reading(self) -> AbstractContextManager[sa.Connection]:
        """A transaction that sees one snapshot."""
        return self._transaction(False, self._patience)

    def writing(self, hurry: bool = False) -> AbstractContextManager[sa.Connection]:
        """In a `hurry`, it gives up soon if a lock is in the way."""
        return self._transaction(True, self._hurried if hurry else self._patience)

    def read(self, work: Callable[[sa.Connection], Result]) -> Result:
        return self._retrying(work, False, self._hurried)

    def write(self, work: Callable[[sa.Connection], Result], wait: float | None = None) -> Result:
        return self._retrying(work, True, wait or self._hurried)

    @staticmethod
    def after_commit(connection: sa.Connection, action: Callable[[], None]) -> None:
        connection.info["after_commit"].append(action)

    @property
    def _hurried(self) -> float:
        return min(HURRIED_SECONDS, self.settings.lease_seconds / 3)

    def _retrying(
        self, work: Callable[[sa.Connection], Result], write: bool, wait: float
    ) -> Result:
        pause, since = 0.05, dict[type, float]()  # when each kind of fault was first met
        while True:
            try:
                with self._transaction(write, wait) as connection:
                    if write and Locked in since:
                        self._evict_frozen(connection)
                    return work(connection)
            except (Disconnected, Locked) as fault:
                now = time.monotonic()
                waited = now - since.setdefault(type(fault), now)
                if waited + pause > self._patience_with(fault) or _hides_a_signal(fault):
                    raise
                log.debug("%s Trying again.", fault)
            time.sleep(pause)
            stop_if_cancelled()
            pause = min(2 * pause, 1)

    def _patience_with(self, fault: RecsysError) -> float:
        if isinstance(fault, Locked):
            return self._patience
        seconds = self.settings.retry_seconds
        return seconds if self._answered else min(seconds, FIRST_CONTACT_SECONDS)

    @contextmanager
    def _transaction(self, write: bool, wait: float) -> Iterator[sa.Connection]:
        actions: list[Callable[[], None]] = []
        with self.translating(), self.engine.connect() as connection, connection.begin():
            self._answered, connection.info["after_commit"] = True, actions
            self._begin(connection, write, wait)
            yield connection
        for action in actions:
            action()

    @contextmanager
    def translating(self) -> Iterator[None]:
        try:
            yield
        except (sa.exc.DBAPIError, self.driver_error) as error:
            cause = getattr(error, "orig", error)
            kind, advice = self._classify(cause)
            detail = self.redact(str(cause)).strip().partition("\n")[0].rstrip(".")
            raise kind(f"{self}: {detail}. {advice}".strip()) from None

    def _evict_frozen(self, connection: sa.Connection) -> None:  # noqa: B027
        """Undo the transactions of jobs that have stood still for longer than a lease."""

    def exists(self) -> bool:
        """False where merely connecting would create the database."""
        return True

    @property
    @abstractmethod
    def bulk(self) -> "Bulk":
        """The reader and writer of many rows. It is imported at first use, since it needs Arrow."""

    @abstractmethod
    def columns_of(self, connection: sa.Connection, tables: Sequence[str]) -> Sequence[Any]:
        """From the catalogue, in order: table, column, type, and whether it is in the key."""

    @abstractmethod
    def _begin(self, connection: sa.Connection, write: bool, wait: float) -> None: ...

    @abstractmethod
    def _classify(self, error: Any) -> tuple[type[RecsysError], str]:
        """The kind of failure, and what to do about it."""

    @abstractmethod
    def fetch(self, connection: sa.Connection, query: sa.Select[*tuple[Any, ...]]) -> Any:
        """The driver's own cursor over the rows, which is faster than SQLAlchemy's for many."""

    @abstractmethod
    def now(self, plus_seconds: float = 0) -> sa.ColumnElement[datetime]:
        """The time by the database's clock, which every host shares."""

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

    @contextmanager
    def first_fill(self, connection: sa.Connection, table: sa.Table) -> Iterator[None]:
        """Speeds up filling a table that was created in this transaction.

        No run needs to hear of the rows, so the triggers are dropped meanwhile. SQLite cannot
        switch one off, and Postgres copies every row into the transition table of a disabled one.
        The indexes are dropped too: building one once is faster than adding each row.
        """
        attached = self._attached(connection, table)
        for drop, _ in attached:
            connection.exec_driver_sql(drop)
        with self._unchecked(connection):
            yield
        for _, create in attached:
            connection.exec_driver_sql(create)
        for statement in self.derived.get(table.name, ()):
            connection.exec_driver_sql(statement)

    @abstractmethod
    def _attached(self, connection: sa.Connection, table: sa.Table) -> Sequence[Any]:
        """For each trigger, index and the like, statements that set it aside and restore it."""

    @abstractmethod
    def _unchecked(self, connection: sa.Connection) -> AbstractContextManager[None]:
        """Suspends other work on each row that a new table does not need."""

    @abstractmethod
    def analyse(self, connection: sa.Connection, tables: Sequence[sa.Table]) -> None:
        """Give the planner statistics."""

    def widen(self, connection: sa.Connection, columns: Sequence[sa.Column[Any]]) -> None:  # noqa: B027
        """Make these columns of integers 64 bits wide, if they are not."""

    def reclaim(self, tables: Sequence[str]) -> None:  # noqa: B027
        """Let later rows reuse the space of deleted ones."""


def _hides_a_signal(error: BaseException | None) -> bool:
    """Whether the error came from the rollback after a signal, which must still stop the job."""
    while error is not None and not isinstance(error, KeyboardInterrupt):
        error = error.__context__
    return error is not None
