import recsys

from .job import Job, command


@command
def migrate(job: Job) -> None:
    """Create or upgrade the schema, and widen ids that the settings now state as bigint."""
    done = recsys.migrate(job.settings())
    verb = "is already" if done.before == done.version else "is now"
    widened = "".join(f" Its {column} is now bigint." for column in done.widened)
    job.report(done, f"The schema in {done.database} {verb} at version {done.version}.{widened}")
