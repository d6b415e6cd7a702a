import re
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import recsys
from recsys.errors import Failing, NoLiveRun, RecsysError, Stale

from . import prometheus
from .job import Job, command
from .train import EMPTY, summary

if TYPE_CHECKING:
    from recsys.pipelines.history import Status

UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days"}


def duration(text: str) -> timedelta:
    if not (found := re.fullmatch(r"(\d{1,6}(?:\.\d+)?) ?([smhd])", text.strip().lower())):
        raise typer.BadParameter("write a number and s, m, h or d, as in 26h.")
    return timedelta(**{UNITS[found[2]]: float(found[1])})


@command
def status(
    job: Job,
    max_age: Annotated[
        timedelta | None,
        typer.Option(parser=duration, metavar="26h", help="Fail if the live run is older."),
    ] = None,
    file: Annotated[
        Path | None, typer.Option("--prometheus", metavar="FILE", help="Write metrics there too.")
    ] = None,
) -> None:
    """Health, with an exit code for monitoring."""
    found = None
    try:
        found = recsys.status(job.settings(), max_age)
    finally:
        if file:  # also when the database is down: the last file must not go on saying "healthy"
            prometheus.write(found, file)
    job.report(found, *_lines(found))
    if problem := _problem(found):
        raise problem


def _lines(found: "Status") -> Iterator[str]:
    if found.live:
        yield from summary(found.live)
        yield f"Age: {_age(found)}."
        for row in found.answers:
            yield f"{row['question']} {row['answer']}. {row['detail']}"
    yield f"Users waiting for a list: {found.users_waiting:,}."
    for origin, count in found.rows_left_out.items():
        yield f"Bad rows of {origin}, left out: {count:,}. `recsys load --dry-run` shows one."
    for origin in found.tables_in_doubt:
        yield f"A column of {origin} is in doubt. `recsys load --dry-run` says why."
    if failure := found.last_failure:
        when = f"{failure.started_at:%Y-%m-%d %H:%M} UTC"
        yield f"Last failure: run {failure.run_id}, {when}. {failure.error}"


def _problem(found: "Status") -> RecsysError | None:
    if found.health == "no_run":
        return NoLiveRun("No run has been published. Run `recsys train`.")
    if found.health == "stale":
        return Stale(f"The live run is {_age(found)} old. Check that `recsys train` runs.")
    if found.health == "failing" and (run := found.last_failure):
        return Failing(f"Run {run.run_id} ended as {run.status}. {run.error}")
    if found.health == "empty":
        return Failing(f"The live run's lists are empty: {EMPTY}")
    return None


def _age(found: "Status") -> str:
    return str(timedelta(seconds=round(found.age_seconds or 0)))
