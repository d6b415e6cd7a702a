"""Transactions and dialect of SQLite."""

import json
import sqlite3
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa
from sqlalchemy.dialects import sqlite

from recsys import errors
from recsys.db.database import ADOPT_ALL, HURRIED_SECONDS, Database, Duplicate, Locked
from recsys.db.sqlite.permissions import unwritable
from recsys.db.tables import TIME
from recsys.settings import Settings

if TYPE_CHECKING:
    from recsys.db.bulk import Bulk

OLDEST = (3, 33)  # for UPDATE FROM. RHEL 9 has 3.34, so no statement may use RETURNING.
CHECK_PATH = "Check the path in the setting db."
# By the start of the result code's name.
FAULTS: dict[str, tuple[type[errors.RecsysError], str]] = {
    "SQLITE_BUSY": (Locked, "Another program is writing to it. Try later."),
    "SQLITE_CANTOPEN": (errors.Unreachable, CHECK_PATH),
    "SQLITE_CONSTRAINT_PRIMARYKEY": (Duplicate, ""),
    "SQLITE_CONSTRAINT": (errors.BadData, ""),
    "SQLITE_CORRUPT": (errors.Unreachable, "Restore it from a backup."),
    "SQLITE_FULL": (errors.CannotWrite, "Free some space."),
    "SQLITE_IOERR": (errors.CannotWrite, "Check the disk, and its free space."),
    "SQLITE_NOTADB": (errors.Unreachable, CHECK_PATH),
    "SQLITE_READONLY": (errors.CannotWrite, "The job must be able to write to it and its folder."),
}
STEPS_BETWEEN_SIGNALS = 2_000_000  # of SQLite's virtual machine: some hundredths of a second
POLL_SECONDS = 0.005
# Only in WAL mode do readers run beside a writer.
BEGIN_WRITING = """
    PRAGMA journal_mode = WAL; PRAGMA journal_size_limit = 67108864; PRAGMA cache_size = -65536;
    BEGIN IMMEDIATE
"""
COLUMNS = """
    SELECT wanted.value, found.name, lower(found.type), found.pk > 0
    FROM json_each(?) AS wanted, pragma_table_info(wanted.value) AS found
    ORDER BY found.cid
"""
MARK_ALL = """
    INSERT INTO changed_pairs SELECT DISTINCT user_id, item_id FROM events
    WHERE user_id IS NOT NULL AND kind IN ('dislike', 'return')
"""
ATTACHED = sa.text("""
    SELECT 'DROP ' || type || ' ' || name, sql FROM sqlite_master
    WHERE type IN ('trigger', 'index') AND tbl_name = :name AND sql IS NOT NULL
""")


class Sqlite(Database):
    arrays = renews_statistics = False
    derived: Mapping[str, Sequence[str]] = {"events": [ADOPT_ALL, MARK_ALL]}

    def __init__(self, url: sa.URL, settings: Settings) -> None:
        if sqlite3.sqlite_version_info < OLDEST:
            raise errors.BadSettings(
                f"This Python uses SQLite {sqlite3.sqlite_version}, which is too old. Use one with"
                f" SQLite {OLDEST[0]}.{OLDEST[1]} or later."
            )
        # sqlite3 would begin no transaction before DDL or a read, so `_begin` does it.
        options = {"isolation_level": None}
        engine = sa.create_engine(url, connect_args=options, hide_parameters=True)
        sa.event.listen(engine, "connect", _let_signals_in)
        super().__init__(url, engine, settings)

    def exists(self) -> bool:
        return "uri" in self.url.query or Path(self.url.database or "").exists()

    @property
    def bulk(self) -> "Bulk":
        from recsys.db.sqlite.bulk import SqliteBulk

        return SqliteBulk(self)

    def columns_of(self, connection: sa.Connection, tables: Sequence[str]) -> Sequence[Any]:
        return connection.exec_driver_sql(COLUMNS, (json.dumps(tables),)).all()

    def _begin(self, connection: sa.Connection, write: bool, wait: float) -> None:
        """Polls for the write lock: SQLite's own wait ignores signals, and misses short gaps."""
        driver: Any = connection.connection.driver_connection
        deadline = time.monotonic() + wait
        driver.execute("PRAGMA busy_timeout = 0")
        while write and not driver.in_transaction:
            try:
                driver.executescript(BEGIN_WRITING)
            except sqlite3.OperationalError as error:
                if "BUSY" not in error.sqlite_errorname or time.monotonic() > deadline:
                    raise
                time.sleep(POLL_SECONDS)
        driver.execute(f"PRAGMA busy_timeout = {int(1000 * min(wait, HURRIED_SECONDS))}")
        if not write:
            driver.execute("BEGIN")

    def _classify(self, error: Any) -> tuple[type[errors.RecsysError], str]:
        if "already exists" in str(error):
            return errors.WrongSchema, "Give recsys a database file of its own."
        name = getattr(error, "sqlite_errorname", "")
        if name == "SQLITE_INTERRUPT":  # sqlite3 has swallowed what the signal's handler raised
            raise KeyboardInterrupt from None
        refused = name.startswith(("SQLITE_CANTOPEN", "SQLITE_READONLY"))
        if refused and (why := unwritable(Path(self.url.database or ""))):
            return errors.CannotWrite, why
        known = (fault for start, fault in FAULTS.items() if name.startswith(start))
        return next(known, (errors.RecsysError, ""))

    def fetch(self, connection: sa.Connection, query: sa.Select[*tuple[Any, ...]]) -> Any:
        driver: Any = connection.connection.driver_connection
        compiled: Any = query.compile(connection)
        return driver.execute(str(compiled), [compiled.params[n] for n in compiled.positiontup])

    def now(self, plus_seconds: float = 0) -> sa.ColumnElement[datetime]:
        shift = f"{plus_seconds:+f} seconds"
        return sa.func.strftime("%Y-%m-%dT%H:%M:%fZ", "now", shift, type_=TIME)

    def instant(self, time: sa.ColumnElement[Any]) -> sa.ColumnElement[Any]:
        return sa.func.julianday(time)

    def upsert(self, table: sa.Table) -> Any:
        return sqlite.insert(table)

    def among(self, column: sa.ColumnElement[Any], ids: Sequence[Any]) -> sa.ColumnElement[bool]:
        return column.in_(sa.select(sa.func.json_each(json.dumps(list(ids))).table_valued("value")))

    def take_turn(self, connection: sa.Connection) -> None:
        """Does nothing, since SQLite allows only one writer at a time."""

    def prepare_for_schema(self, connection: sa.Connection) -> None:
        """Does nothing, since SQLite has no schemas to create."""

    def scratch_table(self, name: str, *columns: sa.Column[Any]) -> sa.Table:
        return sa.Table(name, sa.MetaData(), *columns, prefixes=["TEMPORARY"])

    def _attached(self, connection: sa.Connection, table: sa.Table) -> Sequence[Any]:
        return connection.execute(ATTACHED, {"name": table.name}).all()

    @contextmanager
    def _unchecked(self, connection: sa.Connection) -> Iterator[None]:
        """Skips the CHECK constraints: the loader has checked the same things."""
        connection.exec_driver_sql("PRAGMA ignore_check_constraints = ON")
        yield
        connection.exec_driver_sql("PRAGMA ignore_check_constraints = OFF")

    def analyse(self, connection: sa.Connection, tables: Sequence[sa.Table]) -> None:
        connection.exec_driver_sql("PRAGMA analysis_limit = 20000")
        for table in tables:
            connection.exec_driver_sql(f"ANALYZE {table.name}")


def _let_signals_in(driver: sqlite3.Connection, _: object) -> None:
    """Python handles a signal only while Python code runs, so run some during long statements."""
    driver.set_progress_handler(lambda: None, STEPS_BETWEEN_SIGNALS)
