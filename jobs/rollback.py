from typing import Annotated

import typer

import recsys

from .job import Job, command


@command
def rollback(
    job: Job,
    run: Annotated[
        int | None, typer.Argument(help="By default, the one before the live run.")
    ] = None,
) -> None:
    """Serve an earlier run again."""
    served = recsys.rollback(job.settings(), run)
    job.report(
        served, f"Run {served.run_id} is live. The next `recsys refresh` brings it up to date."
    )
