import recsys
from recsys.models.registry import FILES

from .job import Job, command


@command
def refresh(job: Job) -> None:
    """The frequent job: new lists for users who did something, and places for new items."""
    done = recsys.refresh(job.settings(*FILES))  # the run has its models' settings
    job.report(done, f"Users refreshed in run {done.run_id}: {done.users:,}.")
