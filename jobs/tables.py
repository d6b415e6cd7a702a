"""Results for people. Users' text is printed as text: no markup, and no control codes."""

import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")


@dataclass(frozen=True)
class Table:
    title: str
    rows: Sequence[Mapping[str, Any]]  # by heading


def printable(text: str) -> str:
    return CONTROL.sub(" ", text)


def named(item_id: object, title: str | None) -> str:
    return "" if item_id is None else title or f"item {item_id}"


def measured(figure: Mapping[str, Any] | None) -> str:
    """A row of `run_metrics`, with its standard error."""
    if figure is None:
        return ""
    return f"{figure['value']:.3f}" + (f" ±{figure['error']:.3f}" if figure["error"] else "")


def print_all(parts: Iterable[str | Table]) -> None:
    from rich import box, console, table, text

    screen = console.Console(highlight=False, width=None if sys.stdout.isatty() else 200)
    for part in parts:
        if isinstance(part, str):
            screen.print(text.Text(printable(part)), soft_wrap=True)
            continue
        screen.print(text.Text(printable(part.title), "bold"), soft_wrap=True)
        if not part.rows:
            screen.print("  (none)\n")
            continue
        grid = table.Table(box=box.SIMPLE_HEAD, show_edge=False)
        for heading in part.rows[0]:
            numeric = any(isinstance(row[heading], int | float) for row in part.rows)
            grid.add_column(heading, justify="right" if numeric else "left", overflow="fold")
        for row in part.rows:
            grid.add_row(*(text.Text(_cell(value)) for value in row.values()))
        screen.print(grid, "")


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.3f}"
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d %H:%M}"
    return "" if value is None else printable(str(value))
