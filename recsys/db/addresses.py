"""A database's URL as it may be written into a file: with no secret, and good in any folder."""

import os
from dataclasses import dataclass
from pathlib import Path

import sqlalchemy as sa

from recsys.db.connecting import connect, parse_url
from recsys.errors import BadSettings
from recsys.settings import Settings

ASK_FOR_PASSWORD = "X" * 10  # Superset's own mask
# Any other option in a URL may hold a secret, or name a file that only this host has.
HARMLESS_OPTIONS = ("host", "port", "dbname", "user", "sslmode", "target_session_attrs")


@dataclass(frozen=True)
class SupersetAddress:
    url: str
    name: str
    schema: str


def for_superset(settings: Settings, address: str | None) -> SupersetAddress:
    """`address` is how Superset reaches the database, if not as the settings do."""
    with connect(settings) as own, connect(settings, address) as theirs:
        if type(theirs) is not type(own):
            raise BadSettings(f"--url must name the same kind of database as {own}.")
    url = theirs.url
    if own.schema is None:
        file = str(Path(url.database or "").absolute())
        return SupersetAddress(str(sa.URL.create("sqlite", database=file)), file, "main")
    given = (seen.password or seen.query.get("password") for seen in (own.url, url))
    shown = sa.URL.create(
        "postgresql+psycopg2",
        username=url.username,
        password=ASK_FOR_PASSWORD if any(given) or os.environ.get("PGPASSWORD") else None,
        host=url.host,
        port=url.port,
        database=url.database,
        query={name: value for name, value in url.query.items() if name in HARMLESS_OPTIONS},
    )
    name = str(shown).replace(":***@", "@").partition("://")[2]
    return SupersetAddress(shown.render_as_string(hide_password=False), name, own.schema)


def without_password(settings: Settings, address: str) -> str:
    with connect(settings, address) as db:
        url = db.url
    secrets = [key for key in url.query if "password" in key]
    if url.password is None and not secrets:
        return address
    bare = sa.URL.create(url.drivername, url.username, None, url.host, url.port, url.database)
    return str(bare.set(query=url.difference_update_query(secrets).query))


def with_full_path(address: str) -> str:
    """The same database from any folder, such as the one that cron starts a job in."""
    url = parse_url(address)
    if url.get_backend_name() != "sqlite" or not url.database:
        return address
    return str(url.set(database=str(Path(url.database).expanduser().absolute())))
