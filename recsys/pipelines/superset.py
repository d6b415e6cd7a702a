"""`superset`: the dashboard, as a bundle that points at this database."""

from pathlib import Path

from recsys.dashboard.superset import bundle
from recsys.db.addresses import for_superset
from recsys.db.store import open_store
from recsys.errors import BadSettings
from recsys.outputs import written
from recsys.settings import Settings


def superset(settings: Settings, path: str | Path, url: str | None = None) -> Path:
    """Write the bundle. `url` is how Superset reaches the database, if not as `settings` do."""
    path = Path(path)
    if path.suffix.lower() != ".zip":
        raise BadSettings(f"{path}: Superset imports a zip, so end the name in .zip.")
    with open_store(settings) as store:
        address = for_superset(settings, url)
        views = store.read(lambda tx: tx.dashboard.describe())
    with written(path) as draft:
        draft.write_bytes(bundle(address.url, address.name, address.schema, views))
    return path
