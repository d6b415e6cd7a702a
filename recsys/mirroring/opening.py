"""Opens the database that holds the application's tables."""

from collections.abc import Callable

import sqlalchemy as sa

from recsys.db.connecting import connect
from recsys.db.database import Database, Result
from recsys.errors import BadSettings, Unreachable
from recsys.mirroring.source import Source
from recsys.settings import Settings


def read_source(
    settings: Settings, address: str | None, work: Callable[[Source], Result]
) -> Result:
    """On one snapshot of the database at `address`, or else of the one that holds our tables.

    `work` is repeated after a fault that may pass.
    """

    def attempt(sql: sa.Connection) -> Result:
        source = _source(db, sql)
        result = work(source)
        source.check_snapshot()
        return result

    try:
        with connect(settings, address) as db:
            if not db.exists():
                raise Unreachable(f"{db} does not exist. Check the setting db.")
            return db.read(attempt)
    except (Unreachable, BadSettings) as error:
        if address:
            message = str(error).replace("The database URL", "The URL in source.db")
            error.args = (message.replace("the setting db", "the setting source.db"),)
        raise


def _source(db: Database, sql: sa.Connection) -> Source:
    if db.arrays:
        from recsys.mirroring.postgres import PostgresSource

        return PostgresSource(db, sql)
    from recsys.mirroring.sqlite import SqliteSource

    return SqliteSource(db, sql)
