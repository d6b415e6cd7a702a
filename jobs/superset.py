from pathlib import Path
from typing import Annotated

import typer

import recsys

from .job import Job, command


@command
def superset(
    job: Job,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The bundle.")] = Path(
        "recsys-superset.zip"
    ),
    url: Annotated[
        str | None,
        typer.Option(
            "--url", metavar="URL", help="How Superset reaches the database; by default as --db."
        ),
    ] = None,
) -> None:
    """Write a dashboard for Apache Superset to import. It holds no password."""
    recsys.superset(job.settings(), out, url)
    job.report({"path": out}, f"Wrote {out}. In Superset, choose Dashboards, then Import.")
