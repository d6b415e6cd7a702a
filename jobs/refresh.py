import recsys

from .job import Job, command


@command
def refresh(job: Job) -> None:
    """The frequent job: new lists for users whose ratings changed."""
    done = recsys.refresh(job.settings())
    job.report(done, f"Users refreshed in run {done.run_id}: {done.users:,}.")
