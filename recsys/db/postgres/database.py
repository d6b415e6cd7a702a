"""Transactions and dialect of Postgres. No setting outlives a transaction, for PgBouncer's sake."""

import math
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from itertools import groupby
from operator import attrgetter
from typing import TYPE_CHECKING, Any

import psycopg
import sqlalchemy as sa
from sqlalchemy.dialects import postgresql

from recsys import errors
from recsys.db.database import Database, Disconnected, Duplicate, Locked
from recsys.settings import Settings

if TYPE_CHECKING:
    from recsys.db.bulk import Bulk

CHECK_URL = "Check the setting db, and that the server is up."
# By SQLSTATE, or by its first characters.
FAULTS: dict[str, tuple[type[errors.RecsysError], str]] = {
    "08": (Disconnected, CHECK_URL),
    "22": (errors.BadData, ""),
    "23505": (Duplicate, ""),
    "25006": (errors.CannotWrite, "Point the job at a database that takes writes."),
    "25P03": (Disconnected, "The job stood still for too long."),
    "40": (Locked, "Try later."),
    "42501": (errors.NotAllowed, "Grant it, or run the job as the role that owns the schema."),
    "42P07": (errors.WrongSchema, "Name a schema of its own in the setting db_schema."),
    "42P01": (errors.WrongSchema, "Restore it from a backup."),
    "53100": (errors.CannotWrite, "Free some space on the server."),
    "53300": (Disconnected, "Try later."),
    "55P03": (Locked, "Another transaction holds a lock. Try later."),
    "57014": (errors.TryLater, "Raise the role's statement_timeout, or try later."),
    "57P": (Disconnected, CHECK_URL),
    "58": (errors.CannotWrite, "Check the server's disk."),
}
CONNECTION = {
    "application_name": "recsys",
    "client_encoding": "utf8",
    "connect_timeout": 10,
    "keepalives_idle": 30,  # so that a silently dropped connection ends a job within a minute
    "keepalives_interval": 10,
    "keepalives_count": 3,
    "tcp_user_timeout": 60_000,  # likewise while it sends
}
IDLE_READ_SECONDS = 3600  # a reader idles while others, which share its snapshot, do the work
# The server times out an idle transaction, but not one whose client froze within a COPY or after
# an `executemany`. So each writer states in its name how long it may stand still.
EVICT_FROZEN = sa.text("""
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE datname = current_database() AND usename = current_user
      AND wait_event IN ('ClientRead', 'ClientWrite') AND xact_start IS NOT NULL
      AND state_change < clock_timestamp() - make_interval(
          secs => CAST(substring(application_name FROM '^recsys, lease ([0-9]+) s$') AS float)
      )
""")
COLUMNS = """
    SELECT relname, attname, format_type(atttypid, NULL), coalesce(attnum = ANY (indkey), false)
    FROM pg_class
    JOIN pg_attribute ON attrelid = pg_class.oid AND attnum > 0 AND NOT attisdropped
    LEFT JOIN pg_index ON indrelid = pg_class.oid AND indisprimary
    WHERE relnamespace = to_regnamespace(quote_ident(%s)) AND relname = ANY (%s::name[])
    ORDER BY attnum
"""
# With a cache, an identity is faster, but orders the rows of only one connection.
ATTACHED = sa.text("""
    WITH filled (id) AS (VALUES (CAST(:name AS regclass)))
    SELECT 'DROP TRIGGER ' || quote_ident(tgname) || ' ON ' || id, pg_get_triggerdef(oid)
    FROM filled JOIN pg_trigger ON tgrelid = id AND NOT tgisinternal
    UNION ALL
    SELECT 'DROP INDEX ' || CAST(indexrelid AS regclass), pg_get_indexdef(indexrelid)
    FROM filled JOIN pg_index ON indrelid = id AND NOT indisprimary
    UNION ALL
    SELECT 'ALTER TABLE ' || id || ' DROP ' || key,
           'ALTER TABLE ' || id || ' ADD ' || key || ' ' || pg_get_constraintdef(oid)
    FROM filled JOIN pg_constraint ON conrelid = id AND contype = 'p',
         concat('CONSTRAINT ', quote_ident(conname)) AS key
    UNION ALL
    SELECT altering || ' SET CACHE 100000', altering || ' SET CACHE 1'
    FROM filled JOIN pg_attribute ON attrelid = id AND attidentity <> '',
         concat('ALTER TABLE ', id, ' ALTER ', quote_ident(attname)) AS altering
""")


class Postgres(Database):
    arrays = renews_statistics = True
    driver_error = psycopg.Error
    schema: str

    def __init__(self, url: sa.URL, settings: Settings) -> None:
        options = {name: value for name, value in CONNECTION.items() if name not in url.query}
        # libpq reads lists of hosts and ports itself, in more forms than SQLAlchemy takes.
        places = {n: v for n, v in url.query.items() if n in ("host", "port") and "," in v}
        engine = sa.create_engine(
            url.set(drivername="postgresql+psycopg").difference_update_query(places),
            connect_args={**options, **places, "prepare_threshold": None},
            pool_pre_ping=True,
            hide_parameters=True,
            use_native_hstore=False,
        )
        super().__init__(url, engine, settings)
        self.schema = settings.db_schema

    def __str__(self) -> str:
        hosts = self.url.normalized_query.get("host")
        return f"{super().__str__()}?host={','.join(hosts)}" if hosts else super().__str__()

    @property
    def bulk(self) -> "Bulk":
        from recsys.db.postgres.bulk import PostgresBulk

        return PostgresBulk(self)

    def columns_of(self, connection: sa.Connection, tables: Sequence[str]) -> Sequence[Any]:
        return connection.exec_driver_sql(COLUMNS, (self.schema, list(tables))).all()

    def _begin(self, connection: sa.Connection, write: bool, wait: float) -> None:
        isolation = "READ COMMITTED" if write else "REPEATABLE READ, READ ONLY"
        # A frozen job must not keep its locks for longer than its lease.
        idle = self.settings.lease_seconds if write else IDLE_READ_SECONDS
        name = f"recsys, lease {math.ceil(idle)} s" if write else "recsys"
        connection.exec_driver_sql(
            f"SET TRANSACTION ISOLATION LEVEL {isolation};"
            f'SET LOCAL search_path = "{self.schema}", pg_temp;'
            f"SET LOCAL application_name = '{name}';"
            f"SET LOCAL lock_timeout = {min(int(1000 * wait), 2**31 - 1)};"
            f"SET LOCAL idle_in_transaction_session_timeout = {int(1000 * idle)};"
            "SET LOCAL row_security = off; SET LOCAL jit = off"
        )

    def _evict_frozen(self, connection: sa.Connection) -> None:
        with suppress(sa.exc.ProgrammingError), connection.begin_nested():  # it may be revoked
            connection.execute(EVICT_FROZEN)

    def _classify(self, error: Any) -> tuple[type[errors.RecsysError], str]:
        state = getattr(error, "sqlstate", None) or ""
        if not state and isinstance(error, psycopg.OperationalError | psycopg.InterfaceError):
            return Disconnected, CHECK_URL
        if not state and not self._answered:  # such as an unknown option in the URL
            return errors.BadSettings, "Check the setting db."
        known = (fault for start, fault in FAULTS.items() if state.startswith(start))
        return next(known, (errors.RecsysError, ""))

    def fetch(self, connection: sa.Connection, query: sa.Select[*tuple[Any, ...]]) -> Any:
        driver: Any = connection.connection.driver_connection
        compiled = query.compile(connection)
        return driver.execute(str(compiled), compiled.params, binary=True)

    def now(self, plus_seconds: float = 0) -> sa.ColumnElement[datetime]:
        now = sa.func.statement_timestamp(type_=sa.DateTime(timezone=True))
        return now + timedelta(seconds=plus_seconds) if plus_seconds else now

    def instant(self, time: sa.ColumnElement[Any]) -> sa.ColumnElement[Any]:
        return time

    def upsert(self, table: sa.Table) -> Any:
        return postgresql.insert(table)

    def among(self, column: sa.ColumnElement[Any], ids: Sequence[Any]) -> sa.ColumnElement[bool]:
        return column == sa.any_(sa.literal(list(ids), postgresql.ARRAY(column.type)))

    def take_turn(self, connection: sa.Connection) -> None:
        self._evict_frozen(connection)
        lock = sa.func.pg_advisory_xact_lock(sa.func.hashtext(f"recsys {self.schema}"))
        connection.execute(sa.select(lock))

    def prepare_for_schema(self, connection: sa.Connection) -> None:
        if connection.dialect.server_version_info < (14,):  # type: ignore[operator]
            raise errors.BadSettings(f"{self} is too old. Use Postgres 14 or later.")
        # IF NOT EXISTS fails for a role that owns the schema but may not create one.
        if not sa.inspect(connection).has_schema(self.schema):
            connection.execute(sa.schema.CreateSchema(self.schema))
        # While DDL waits for a lock, every later reader queues behind it. Giving up within the
        # server's deadlock_timeout also keeps a reader from being cancelled for our sake.
        connection.exec_driver_sql("SET LOCAL lock_timeout = '500ms'")

    def scratch_table(self, name: str, *columns: sa.Column[Any]) -> sa.Table:
        """In our own schema, since the role may not be allowed temporary tables."""
        unique = f"{name}_{uuid.uuid4().hex[:8]}"
        return sa.Table(unique, sa.MetaData(), *columns, prefixes=["UNLOGGED"])

    def _attached(self, connection: sa.Connection, table: sa.Table) -> Sequence[Any]:
        return connection.execute(ATTACHED, {"name": table.name}).all()

    @contextmanager
    def _unchecked(self, connection: sa.Connection) -> Iterator[None]:
        connection.info["first_fill"] = True  # rows go in frozen, so no later pass rewrites them
        try:
            yield
        finally:
            connection.info.pop("first_fill", None)

    def analyse(self, connection: sa.Connection, tables: Sequence[sa.Table]) -> None:
        """Skips arrays, and takes a small sample of results, which are only looked up by key."""
        for table in tables:
            detail = "10" if "run_id" in table.c else "DEFAULT"
            connection.exec_driver_sql(f"SET LOCAL default_statistics_target TO {detail}")
            plain = (c.name for c in table.c if not isinstance(c.type, sa.ARRAY | sa.LargeBinary))
            names = ", ".join(map(connection.dialect.identifier_preparer.quote, plain))
            connection.exec_driver_sql(f"ANALYZE (SKIP_LOCKED) {table.name} ({names})")

    def widen(self, connection: sa.Connection, columns: Sequence[sa.Column[Any]]) -> None:
        from recsys.db.postgres.dependents import set_aside

        def wider(column: sa.Column[Any]) -> str:
            return f"ALTER {column.name} TYPE bigint{'[]' * isinstance(column.type, sa.ARRAY)}"

        with set_aside(connection, columns):
            names = sorted({column.table.name for column in columns})
            connection.exec_driver_sql(f"LOCK TABLE {', '.join(names)}")  # before the long work
            for table, own in groupby(columns, attrgetter("table")):
                connection.exec_driver_sql(f"ALTER TABLE {table.name} {', '.join(map(wider, own))}")
                self.analyse(connection, [table])  # the change has dropped the statistics

    def reclaim(self, tables: Sequence[str]) -> None:
        """Vacuums without shortening the file, which would take a lock that stops readers."""
        names = ", ".join(f'"{self.schema}".{table}' for table in tables)
        with self.translating(), self.engine.connect() as connection:
            connection.execution_options(isolation_level="AUTOCOMMIT")
            connection.exec_driver_sql(f"VACUUM (TRUNCATE false, SKIP_LOCKED) {names}")
