from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

import recsys

from .job import Job, Models, command

if TYPE_CHECKING:
    from recsys.pipelines.history import Run


@command
def train(
    job: Job,
    models: Models = None,
    top_n: Annotated[int | None, typer.Option(metavar="N", help="The length of a list.")] = None,
    force: Annotated[
        bool,
        typer.Option(
            "--force", help="Publish whatever the gate says, and mirror a source that shrank."
        ),
    ] = False,
    cluster: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="The head of a Ray cluster, as HOST:PORT.")
    ] = None,
) -> None:
    """The nightly job: read, train, evaluate, publish."""
    run = recsys.train(job.settings(models=models, top_n=top_n, cluster=cluster), force=force)
    job.report(run, *summary(run))


def summary(run: "Run") -> Iterator[str]:
    yield (
        f"Run {run.run_id} is live: {run.served_model} lists for {run.users:,} users,"
        f" from {run.ratings:,} ratings of {run.items:,} items."
    )
    popular = run.ndcg("popular")
    for split, value in run.ndcg().items():
        yield f"Held-out nDCG@10, {split}: {value:.3f} (popularity: {popular[split]:.3f})."
