from pathlib import Path
from typing import Annotated

import typer

import recsys

from .job import Job, command


@command
def report(
    job: Job,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The page.")] = Path(
        "recsys-report.html"
    ),
    user: Annotated[
        list[str] | None,
        typer.Option(metavar="ID", help="Show this user, not three unnamed ones; repeatable."),
    ] = None,
) -> None:
    """Write one self-contained HTML page about the live run."""
    recsys.report(job.settings(), out, user or ())
    job.report({"path": out}, f"Wrote {out}.")
