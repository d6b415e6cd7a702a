"""`experiment`: how the variants do, as the last `train` counted it."""

from dataclasses import dataclass, fields
from datetime import UTC, datetime
from typing import Any

from recsys.db.store import open_store
from recsys.errors import UnknownId
from recsys.settings import Settings


@dataclass(frozen=True)
class Experiment:
    name: str
    status: str  # "running", "finished", or "paused" while a run from before it is live
    started_at: datetime
    ended_at: datetime | None
    measured_at: datetime
    results: list[dict[str, Any]]  # for each metric and variant, from `dashboard_experiments`


def experiment(settings: Settings, name: str | None = None) -> Experiment:
    """By default, the one that is under way, or else the one that ended last."""
    with open_store(settings) as store:
        rows = store.read(lambda tx: tx.dashboard.read("experiments", "metric", "position"))
    if not rows:
        raise UnknownId(
            "No experiment has started. Add [experiment] to the settings, as docs/experiments.md"
            " shows, and run `recsys train`."
        )
    own = [row for row in rows if (row["experiment"] == name if name else row["is_latest"])]
    if not own:
        known = ", ".join(sorted({row["experiment"] for row in rows}))
        raise UnknownId(f'There is no experiment "{name}". There are: {known}.')
    first, shared = own[0], {"experiment", "is_latest", *(f.name for f in fields(Experiment))}
    times = {n: first[n] and first[n].astimezone(UTC) for n in shared if n.endswith("_at")}
    results = [{key: value for key, value in row.items() if key not in shared} for row in own]
    return Experiment(first["experiment"], first["status"], results=results, **times)
