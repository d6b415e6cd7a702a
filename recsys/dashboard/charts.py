"""Where things go in the report's charts, in percent of the plot, so that they fit any width."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

MOST_RUN_LABELS = 6


@dataclass(frozen=True)
class Point:
    run_id: int
    value: float
    x: float
    y: float  # from the top


@dataclass(frozen=True)
class LineChart:
    lines: dict[str, list[Point]]
    levels: list[tuple[float, float]]  # the grid: a value and its y
    runs: list[tuple[int, float]]  # the labelled ones, each with its x
    decimals: int  # that the levels need


def line_chart(series: Mapping[str, Mapping[int, float | None]]) -> LineChart | None:
    """From a value for each run. None if fewer than two runs have one. The axis starts at 0."""
    known = {
        name: {run: value for run, value in sorted(values.items()) if value is not None}
        for name, values in series.items()
    }
    runs = sorted({run for values in known.values() for run in values})
    if len(runs) < 2:
        return None
    levels, decimals = round_levels(max(v for values in known.values() for v in values.values()))
    x = {run: round(100 * place / (len(runs) - 1), 2) for place, run in enumerate(runs)}

    def y(value: float) -> float:
        return round(100 * (1 - value / levels[-1]), 2)

    lines = {
        name: [Point(run, value, x[run], y(value)) for run, value in values.items()]
        for name, values in known.items()
        if values
    }
    labelled = runs[:: -math.ceil(len(runs) / MOST_RUN_LABELS)]
    return LineChart(
        lines, [(level, y(level)) for level in levels], [(r, x[r]) for r in labelled], decimals
    )


def round_levels(highest: float) -> tuple[Sequence[float], int]:
    """At most five steps of 1, 2 or 5 × 10ⁿ, from 0 to `highest` or past it; and their decimals."""
    highest = highest or 1
    power = math.floor(math.log10(highest / 5))
    step = next(s for s in (k * 10.0**power for k in (1, 2, 5, 10)) if highest / s <= 5)
    levels = [k * step for k in range(math.ceil(round(highest / step, 9)) + 1)]
    return levels, max(0, -math.floor(math.log10(step) + 1e-9))
