"""`superset`: the dashboard, as a bundle that points at this database."""

import os
from pathlib import Path

import sqlalchemy as sa

from recsys.dashboard.superset import bundle
from recsys.db import dashboard_views
from recsys.db.connecting import connect
from recsys.db.store import open_store
from recsys.errors import BadSettings
from recsys.outputs import written
from recsys.settings import Settings

ASK_FOR_PASSWORD = "X" * 10  # Superset's own mask
# Any other option in a URL may hold a secret, or name a file that only this host has.
HARMLESS_OPTIONS = ("host", "port", "dbname", "user", "sslmode", "target_session_attrs")


def superset(settings: Settings, path: str | Path, url: str | None = None) -> Path:
    """Write the bundle. `url` is how Superset reaches the database, if not as `settings` do."""
    path = Path(path)
    if path.suffix.lower() != ".zip":
        raise BadSettings(f"{path}: Superset imports a zip, so end the name in .zip.")
    with open_store(settings) as store, connect(settings, url) as seen_by_superset:
        own, theirs = store.db.url, seen_by_superset.url
        if type(seen_by_superset) is not type(store.db):
            raise BadSettings(f"--url must name the same kind of database as {store.db}.")
        views = store.db.read(lambda connection: dashboard_views.describe(store, connection))
    if store.db.schema is None:
        file = Path(theirs.database or "").absolute()
        address, name = sa.URL.create("sqlite", database=str(file)), str(file)
    else:
        address = _without_secrets(theirs, _has_password(own) or _has_password(theirs))
        name = str(address).replace(":***@", "@").partition("://")[2]
    shown = address.render_as_string(hide_password=False)
    with written(path) as draft:
        draft.write_bytes(bundle(shown, name, store.db.schema or "main", views))
    return path


def _has_password(url: sa.URL) -> bool:
    return bool(url.password or url.query.get("password") or os.environ.get("PGPASSWORD"))


def _without_secrets(url: sa.URL, needs_password: bool) -> sa.URL:
    return sa.URL.create(
        "postgresql+psycopg2",
        username=url.username,
        password=ASK_FOR_PASSWORD if needs_password else None,
        host=url.host,
        port=url.port,
        database=url.database,
        query={name: value for name, value in url.query.items() if name in HARMLESS_OPTIONS},
    )
