import recsys

from .job import Job, command


@command
def migrate(job: Job) -> None:
    """Create or upgrade the schema."""
    done = recsys.migrate(job.settings())
    verb = "is already" if done.before == done.version else "is now"
    job.report(done, f"The schema in {done.database} {verb} at version {done.version}.")
