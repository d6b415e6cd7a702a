from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter
from typing import TYPE_CHECKING, Annotated

import typer

import recsys

from .job import Job, command
from .tables import Table

if TYPE_CHECKING:
    from recsys.pipelines.experiment import Experiment

STATES = {
    "running": "is running",
    "paused": "is paused, since a run from before it is live",
    "finished": "has finished",
}


@command
def experiment(
    job: Job,
    name: Annotated[str | None, typer.Argument(help="By default, the one that ran last.")] = None,
) -> None:
    """How the variants of an experiment do."""
    found = recsys.experiment(job.settings(), name)
    job.report(found, *_for_people(found))


def _for_people(found: "Experiment") -> Iterator[str | Table]:
    yield (
        f'The experiment "{found.name}" {STATES[found.status]}. Counted from'
        f" {found.started_at:%Y-%m-%d %H:%M} to {found.measured_at:%Y-%m-%d %H:%M} UTC."
    )
    for metric, group in groupby(found.results, itemgetter("metric")):
        results = list(group)
        rows = [
            {
                "variant": row["variant"],
                "shows": row["shows"],
                "users": row["users"],
                "with any": row["active_users"],
                "for each user": row["mean"],
                "lift": "" if row["lift"] is None else f"{row['lift']:+.1%}",
            }
            for row in results
        ]
        yield ""
        yield Table(metric.capitalize(), rows)
        yield from (f"{row['variant']}: {row['verdict']}" for row in results[1:])
    if any(row["lift"] is not None for row in found.results):
        yield ""
        yield "A lift allows for users' pasts and for huge orders. The averages beside it do not."
