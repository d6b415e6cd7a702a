from typing import Annotated

import typer

import recsys

from .job import Count, Job, command
from .tables import Table, named


@command
def similar(
    job: Job,
    item: Annotated[list[str], typer.Argument(help="An item's id, or part of its title.")],
    n: Count = 10,
) -> None:
    """The items nearest to one."""
    found = recsys.similar(job.settings(), " ".join(item), n)
    others = "; ".join(f"{row['title']} [{row['item_id']}]" for row in found.other_matches)
    table = Table(f"Similar to {named(found.item_id, found.title)}", found.similar)
    job.report(found, table, *([f"Other matches: {others}"] if others else []))
