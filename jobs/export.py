from pathlib import Path
from typing import Annotated, Literal

import typer

import recsys

from .job import Job, command


@command
def export(
    job: Job,
    model: Annotated[str, typer.Argument(help="Such as lfm or user2vec.")],
    side: Annotated[Literal["users", "items"], typer.Argument(help="Whose vectors.")],
    path: Annotated[Path, typer.Argument(help="A .txt (word2vec) or .parquet file.")],
) -> None:
    """Write the live run's vectors to a file."""
    count = recsys.export(job.settings(), model, side, path)
    job.report({"path": path, "vectors": count}, f"Wrote {count:,} vectors to {path}.")
