from collections.abc import Iterator
from typing import TYPE_CHECKING

import recsys

from .job import Count, Job, command
from .tables import Table, measured

if TYPE_CHECKING:
    from recsys.pipelines.history import Run


@command
def runs(job: Job, n: Count = 20) -> None:
    """The history of runs."""
    history = recsys.runs(job.settings(), n)
    rows = [
        {
            "run": run.run_id,
            "status": run.status,
            "lists": "live" if run.is_live else "kept" if run.is_kept else "",
            "started (UTC)": run.started_at,
            "seconds": run.finished_at
            and round((run.finished_at - run.started_at).total_seconds()),
            run.counted: run.ratings,
            "model": run.served_model,
            "nDCG@10": "; ".join(_judged(run)),
            "error": run.error,
        }
        for run in history
    ]
    job.report(history, Table("Runs", rows))


def _judged(run: "Run") -> Iterator[str]:
    for split in ("nightly", "taste", "random"):
        if figure := run.figure(split, "ndcg"):
            yield f"{split} {measured(figure)} ({figure['users']:,} users)"
