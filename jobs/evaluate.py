import json
from typing import Annotated, Literal

import typer

import recsys

from .job import Job, Models, command
from .tables import Table

METRICS = ["ndcg", "precision", "recall", "hit_rate", "map", "coverage", "novelty"]


@command
def evaluate(
    job: Job,
    split: Annotated[
        Literal["time", "random"] | None, typer.Option(help="By default time, if there are times.")
    ] = None,
    models: Models = None,
    k: Annotated[
        int, typer.Option("-k", min=1, max=1000, help="The length of list to judge.")
    ] = 10,
) -> None:
    """Compare models and baselines on held-out ratings. Publishes nothing."""
    metrics = recsys.evaluate(split=split, k=k, settings=job.settings(models=models))
    tables = []
    for name, rows in metrics.groupby("split", sort=False):
        wide = rows.pivot_table("value", "model", "metric")[METRICS]
        wide.insert(1, "±", rows[rows["metric"] == "ndcg"].set_index("model")["error"])
        records = wide.sort_values("ndcg", ascending=False).reset_index().to_dict("records")
        tables.append(Table(f"{name}: the top {k}, over {rows['users'].max():,} users", records))
    job.report(json.loads(metrics.to_json(orient="records")), *tables)
