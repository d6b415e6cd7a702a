"""From a URL to the database that it names."""

from collections.abc import Iterator
from contextlib import contextmanager

import sqlalchemy as sa

from recsys.db.database import Database
from recsys.errors import BadSettings
from recsys.settings import Settings

URL_FORMS = "postgresql://user:password@host/database or sqlite:///path/to/file.db"


@contextmanager
def connect(settings: Settings, address: str | None = None) -> Iterator[Database]:
    """The database of the setting `db`, or the one at `address`."""
    try:
        url = sa.make_url(address or settings.db)
    except (sa.exc.ArgumentError, ValueError):
        raise BadSettings(f"The database URL cannot be read. Write {URL_FORMS}.") from None
    # What follows a bare @ is the rest of the password, which no message may show.
    if url.password and "@" in (address or settings.db).partition("@")[2].split("=")[0]:
        raise BadSettings("The database URL has a second @. In a password, write it as %40.")
    database: Database
    if url.get_backend_name() in ("postgres", "postgresql"):
        from recsys.db.postgres.database import Postgres

        database = Postgres(url, settings)
    elif url.get_backend_name() == "sqlite" and url.database and not url.host:
        from recsys.db.sqlite.database import Sqlite

        database = Sqlite(url.set(drivername="sqlite"), settings)
    else:
        raise BadSettings(f"The database URL is not one that recsys can use. Write {URL_FORMS}.")
    try:
        yield database
    finally:
        database.engine.dispose()
