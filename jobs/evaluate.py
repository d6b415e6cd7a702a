import json
from typing import Annotated, Any, Literal

import typer

import recsys

from .job import Job, Models, command
from .tables import Table, measured

METRICS = [
    "ndcg",
    "precision",
    "recall",
    "hit_rate",
    "map",
    "coverage",
    "novelty",
    "overlap",
    "commonest",
]
LEGEND = (
    "± is a standard error. overlap is the share of a list that two users have in common, and"
    " commonest the share of lists that hold the most listed item: lower is more personal."
)
HINT = (
    "To see what the transformer would add, which takes some minutes:"
    " recsys evaluate --models lfm,user2vec,sequence"
)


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
    figures, tables = json.loads(metrics.to_json(orient="records")), []
    found = {(f["split"], f["model"], f["metric"]): f for f in figures}
    for name, rows in metrics.query("metric == 'ndcg'").groupby("split", sort=False):
        records = [
            {"model": model} | {m: measured(found.get((name, model, m))) for m in METRICS}
            for model in rows.sort_values("value", ascending=False)["model"]
        ]
        tables.append(Table(f"{name}: the top {k}, over {rows['users'].max():,} users", records))
    job.report(figures, *tables, LEGEND, *(_worth(figures, k) or [HINT] * (not models)))


def _worth(figures: list[dict[str, Any]], k: int) -> list[str]:
    """A sentence for each model that the blend was also trained without."""
    seconds = {f["model"]: f["value"] for f in figures if f["metric"] == "seconds"}
    sentences = []
    for model, cost in seconds.items():
        gains = ", ".join(
            f"{f['value']:+.3f} ±{f['error'] or 0:.3f} in {f['split']}"
            for f in figures
            if (f["model"], f["metric"]) == (model, "gain")
        )
        sentences.append(
            f"{model} adds {cost:,.0f} s to training, and changes the blend's nDCG@{k} by {gains}."
        )
    return sentences
