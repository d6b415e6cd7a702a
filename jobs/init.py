import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import recsys

from .job import Job, command

if TYPE_CHECKING:
    from recsys.pipelines.init import Initialised


@command
def init(
    job: Job,
    tables: Annotated[
        list[str] | None,
        typer.Argument(help="Your tables of ratings, orders, order lines or views."),
    ] = None,
    items: Annotated[str | None, typer.Option(metavar="TABLE", help="Your table of items.")] = None,
    source: Annotated[
        str | None, typer.Option(metavar="URL", help="Their database, if it is not --db.")
    ] = None,
) -> None:
    """Write a commented recsys.toml, with the columns that it recognises in your tables."""
    path = job.config or os.environ.get("RECSYS_CONFIG") or "recsys.toml"
    source = source or os.environ.get("RECSYS_SOURCE__DB")
    # The file is yet to be written, so the settings come from flags and variables alone.
    settings = replace(job, config=Path(os.devnull)).settings("source")
    done = recsys.init(settings, tables or (), items, source_db=source, path=path)
    job.report(done, *summary(done))


def summary(done: "Initialised") -> Iterator[str]:
    yield f"Wrote {done.path}."
    for table, columns in done.columns.items():
        roles = (f"{key.removesuffix('_column')} is {name}" for key, name in columns.items())
        kind = f" Each row is a {done.kinds[table]}." if table in done.kinds else ""
        yield f"{table}: {', '.join(roles) or 'no column was recognised'}.{kind}"
    if done.password_left_out:
        yield (
            "The file holds no password. Put it in ~/.pgpass, or the whole URL in RECSYS_DB"
            " or RECSYS_SOURCE__DB."
        )
    yield from done.doubts
    if done.to_fill_in:
        yield f"Before `recsys train`, fill in: {'; '.join(done.to_fill_in)}."
    elif done.doubts:
        yield f"Settle that in {done.path}, then run `recsys train`."
    elif done.columns:
        yield "Check it, then run `recsys train`."
