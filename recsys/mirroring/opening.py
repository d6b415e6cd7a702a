"""Opens the database that holds the application's tables."""

from collections.abc import Iterator
from contextlib import contextmanager

from recsys.db.connecting import connect
from recsys.errors import BadSettings, Unreachable
from recsys.mirroring.source import Source
from recsys.settings import Settings


@contextmanager
def open_source(settings: Settings, address: str | None) -> Iterator[Source]:
    """The database at `address`, or else the one that holds our tables."""
    try:
        with connect(settings, address) as db:
            if not db.exists():
                raise Unreachable(f"{db} does not exist. Check the setting db.")
            db.read(lambda connection: None)  # waits out a brief outage
            with db.reading() as connection:
                if db.arrays:
                    from recsys.mirroring.postgres import PostgresSource

                    yield PostgresSource(db, connection)
                else:
                    from recsys.mirroring.sqlite import SqliteSource

                    yield SqliteSource(db, connection)
    except (Unreachable, BadSettings) as error:
        if address:
            message = str(error).replace("The database URL", "The URL in source.db")
            error.args = (message.replace("the setting db", "the setting source.db"),)
        raise
