from typing import Annotated

import typer

import recsys

from .job import Job, command


@command
def forget(
    job: Job,
    users: Annotated[list[str], typer.Argument(metavar="USER...", help="Users' ids.")],
    undo: Annotated[bool, typer.Option("--undo", help="Let them be loaded again.")] = False,
) -> None:
    """Erase a user everywhere, for good."""
    if undo:
        recsys.unforget(job.settings(), *users)
        job.report({"users": users}, f"No longer kept out: {', '.join(users)}.")
    else:
        erased = recsys.forget(job.settings(), *users)
        result = {"users": users, "ratings": erased}
        job.report(result, f"Forgotten: {', '.join(users)}. Ratings erased: {erased:,}.")
