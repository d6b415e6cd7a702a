import recsys

from .job import Count, Job, command
from .tables import Table, measured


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
            "ratings": run.ratings,
            "model": run.served_model,
            "nDCG@10": measured(judged),
            "users judged": judged and judged["users"],
            "error": run.error,
        }
        for run in history
        for judged in [run.figure("nightly", "ndcg") or run.figure("random", "ndcg")]
    ]
    job.report(history, Table("Runs", rows))
