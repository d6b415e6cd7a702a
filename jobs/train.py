from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

import recsys

from .job import Job, Models, command
from .tables import measured

if TYPE_CHECKING:
    from recsys.pipelines.history import Run

EMPTY = (
    "every item is rated, hidden or blocked for those users. Add items, unblock some, or set"
    " repeats = true."
)
FEW_USERS = 30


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
        f" from {run.ratings:,} {run.counted} of {run.items:,} items."
    )
    if run.empty_share:
        yield f"{run.empty_share:.0%} of the lists are empty: {EMPTY}"
    for split in run.ndcg():
        own, popular = run.figure(split, "ndcg"), run.figure(split, "ndcg", "popular")
        users = own["users"] if own else 0
        tested = "orders or visits" if split == "sessions" else "users"
        yield (
            f"Held-out nDCG@10, {split}: {measured(own)} over {users:,} {tested}"
            f" (popularity: {measured(popular)}){', too few to tell' * (users < FEW_USERS)}."
        )
    if not run.ndcg():
        yield f"There are too few {run.counted} to check the lists on."
    overlap, commonest = (run.figure("published", name) for name in ("overlap", "commonest"))
    if overlap and run.empty_share < 1:
        yield (
            f"Share of a top 10 that two users have in common: {measured(overlap)}. Of top 10s"
            f" that hold the commonest item: {measured(commonest)}."
            f" Over {overlap['users']:,} users."
        )
