"""`status` as a file for the textfile collector of Prometheus's node exporter."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from recsys.outputs import written

if TYPE_CHECKING:
    from recsys.pipelines.history import Status


def write(status: "Status | None", path: Path) -> None:
    """None stands for a database that could not be asked."""
    lines = []
    for name, meaning, values in _gauges(status):
        lines += [f"# HELP recsys_{name} {meaning}", f"# TYPE recsys_{name} gauge"]
        lines += [f"recsys_{name}{labels} {float(value)}" for labels, value in values.items()]
    with written(path) as draft:
        draft.write_text("\n".join(lines) + "\n", "utf-8")


def _gauges(status: "Status | None") -> Iterator[tuple[str, str, dict[str, float]]]:
    yield "up", "Whether the database answered.", {"": status is not None}
    yield "healthy", "Whether status exited with 0.", {"": bool(status and status.health == "ok")}
    if status is None:
        return
    yield "users_waiting", "Users who have changed since their list.", {"": status.users_waiting}
    left_out = sum(status.rows_left_out.values())
    yield "rows_left_out", "Bad rows of the source, which the mirror left out.", {"": left_out}
    if failure := status.last_failure:
        started = {"": failure.started_at.timestamp()}
        yield "last_failure_timestamp_seconds", "When the last bad run started.", started
    if (live := status.live) and live.finished_at:
        finished = {"": live.finished_at.timestamp()}
        yield "live_run_id", "The run that is served.", {"": live.run_id}
        yield "live_run_timestamp_seconds", "When the live run finished.", finished
        yield "live_run_age_seconds", "The age of the live run.", {"": status.age_seconds or 0}
        yield "live_run_ratings", "Ratings and events trained on.", {"": live.ratings or 0}
        scores = {f'{{split="{split}"}}': value for split, value in live.ndcg().items()}
        yield "live_run_ndcg", "Held-out nDCG@10 of the served lists.", scores
