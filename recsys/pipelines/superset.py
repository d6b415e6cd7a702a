"""`superset`: the dashboard, as a bundle that points at this database."""

from pathlib import Path

from recsys.dashboard.superset import bundle
from recsys.db.addresses import for_superset
from recsys.db.store import has_schema, open_store
from recsys.errors import BadSettings
from recsys.outputs import written
from recsys.settings import Settings


def superset(settings: Settings, path: str | Path, url: str | None = None) -> Path:
    """Write the bundle. `url` is how Superset reaches the database, if not as `settings` do.

    Where the settings name no database, `url` is also the one that is read.
    """
    path = Path(path)
    if path.suffix.lower() != ".zip":
        raise BadSettings(f"{path}: Superset imports a zip, so end the name in .zip.")
    if url and not _name_a_database(settings, url):
        settings = settings.model_copy(update={"db": url})
    with open_store(settings) as store:
        address = for_superset(settings, url)
        views, (nouns,) = store.read(
            lambda tx: (tx.dashboard.describe(), tx.dashboard.read("nouns"))
        )
    with written(path) as draft:
        draft.write_bytes(bundle(address, views, nouns))
    return path


def _name_a_database(settings: Settings, url: str) -> bool:
    """The default file counts only if Superset is to reach a SQLite file too."""
    return "db" in settings.model_fields_set or (url.startswith("sqlite") and has_schema(settings))
