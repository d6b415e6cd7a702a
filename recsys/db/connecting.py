"""From a URL to the database that it names."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import sqlalchemy as sa

from recsys.db.database import Database
from recsys.errors import BadSettings
from recsys.settings import Settings

URL_FORMS = "postgresql://user:password@host/database or sqlite:///path/to/file.db"
# What libpq takes in a host's place, and SQLAlchemy does not: a list, or a percent-encoded folder.
LIBPQ_HOSTS = re.compile(
    r"(postgres[\w+]*://(?:[^:/@]*(?::[^@]*)?@)?+)([^/?@]*[,%][^/?@]*)([/?].*)?"
)


@contextmanager
def connect(settings: Settings, address: str | None = None) -> Iterator[Database]:
    """The database of the setting `db`, or the one at `address`."""
    try:
        url = parse_url(address or settings.db)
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


def parse_url(address: str) -> sa.URL:
    """Several hosts, or a socket's folder, move to the options `host` and `port`."""
    if not (parts := LIBPQ_HOSTS.fullmatch(address)):
        return sa.make_url(address)
    from psycopg import ProgrammingError, conninfo

    try:
        places = conninfo.conninfo_to_dict(f"postgresql://{parts[2]}")
    except ProgrammingError:
        raise ValueError from None
    if not re.fullmatch(r"[\d,]*", str(places.get("port", ""))):  # or a password lacks its @
        raise ValueError
    url = sa.make_url(parts[1] + (parts[3] or ""))
    return url.set(query={**{name: str(value) for name, value in places.items()}, **url.query})
