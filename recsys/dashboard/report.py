"""The report: rows of the dashboard views in, one HTML page out. It holds no script."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import jinja2

from recsys.dashboard.charts import line_chart
from recsys.dashboard.sections import INTRODUCTIONS, worded
from recsys.db.lookups import Found

# Each is a class of report.css.
BASELINE_COLOURS = {"popular": "orange", "trending": "slate", "trending-slow": "grey"}
MODEL_COLOURS = ("teal", "violet", "rose")
LIFTS = ("lift_low", "lift", "lift_high")
LEAST_EXCESS = 0.001  # less would not show in the rounded shares


@dataclass(frozen=True)
class Example:
    likes: Found
    recommendations: Found
    name: str | None = None
    ratings: int | None = None


@dataclass(frozen=True)
class Facts:
    """Rows of the view of about the same name."""

    made_at: datetime
    nouns: dict[str, str]
    answers: Found
    experiments: Found  # of the newest
    live: dict[str, Any]
    runs: Found  # the newest first
    stages: Found
    events: Found
    comparisons: Found
    quality: Found
    by_activity: Found
    outcomes: Found
    lists: Found
    popularity: Found
    categories: Found
    reasons: Found
    top_items: Found
    topics: Found
    examples: list[Example]


def render(facts: Facts) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("recsys.dashboard", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "count": "{:,}".format,
        "score": "{:.3f}".format,
        "average": lambda mean: f"{mean:,.{2 if mean >= 1 else 3}f}",
        "share": share,
        "lift": "{:+.1%}".format,
        "duration": duration,
        "moment": lambda time: f"{time.astimezone(UTC):%Y-%m-%d %H:%M}",
    }
    environment.globals["reach"] = reach
    return environment.get_template("report.html.j2").render(vars(facts) | _derived(facts))


def _derived(facts: Facts) -> dict[str, Any]:
    """Picks and arranges rows. Every figure comes from the views."""
    live_id = facts.live["run_id"]
    scores = [row for row in facts.quality if row["run_id"] == live_id]
    main = [row for row in scores if row["is_main"]]
    main.sort(key=lambda row: row["role"] != "served")  # the first line is drawn on top
    trend: dict[str, dict[int, float | None]] = {row["model"]: {} for row in main}
    tested = [row for row in facts.quality if row["is_main"] and row["model"] in trend]
    for row in tested:
        if row["enough"]:
            trend[row["model"]][row["run_id"]] = row["ndcg"]
    others = sorted({row["model"] for row in scores if row["role"] == "model"})
    colours = {model: MODEL_COLOURS[k % len(MODEL_COLOURS)] for k, model in enumerate(others)}
    excessive = [row for row in facts.categories if (row["excess"] or 0) >= LEAST_EXCESS]

    def over_runs(rows: Iterable[dict[str, Any]], *columns: str) -> Any:
        rows = list(rows)
        return line_chart({name: {row["run_id"]: row[name] for row in rows} for name in columns})

    return {
        "introductions": {name: worded(text, facts.nouns) for name, text in INTRODUCTIONS.items()},
        "questions": {row["topic"]: row["question"] for row in facts.answers},
        "lift_reach": max(
            (abs(row[end] or 0) for row in facts.experiments for end in LIFTS), default=0
        ),
        "scores": scores,
        "series": {row["model"]: row["series"] for row in main},
        "tested": [row for row in tested if row["series"] == main[0]["series"]],
        "colours": colours | BASELINE_COLOURS | {facts.live["served_model"]: "blue"},
        "summary": next(row for row in facts.lists if row["run_id"] == live_id),
        "excessive": sorted(excessive, key=lambda row: -row["excess"]),
        "quality_chart": line_chart(trend),
        "outcome_chart": over_runs(
            (row for row in facts.outcomes if row["enough"]), "hit_share", "popular_hit_share"
        ),
        "personal_chart": over_runs(facts.lists, "overlap", "commonest"),
        "lists_chart": over_runs(facts.lists, "coverage", "changed"),
    }


def reach(scores: Iterable[dict[str, Any]]) -> float:
    """The far end of the longest error bar."""
    return float(max(row["ndcg"] + (row["ndcg_error"] or 0) for row in scores))


def share(value: float) -> str:
    """Never 0% or 100% for what is only near it."""
    if 0 < value < 0.0005:
        return "<0.1%"
    return ">99.9%" if 0.9995 <= value < 1 else f"{value:.1%}"


def duration(seconds: float) -> str:
    for unit, size in (("days", 86_400), ("hours", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:,.0f} {unit}"
    return f"{seconds:.{0 if seconds >= 10 else 1 if seconds >= 1 else 2}f} s"
