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
        from recsys.pipelines.forget import erase

        erased = erase(job.settings(), users)
        counts = [f"{name.capitalize()} erased: {n:,}." for name, n in erased.items() if n]
        job.report(
            {"users": users, **erased}, " ".join([f"Forgotten: {', '.join(users)}.", *counts])
        )
