import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import recsys
from recsys.errors import BadSettings

from .job import Job, command

if TYPE_CHECKING:
    from recsys.data.account import Understood
    from recsys.pipelines.intake.events import EventCounts
    from recsys.pipelines.intake.transaction import Loaded


@command
def load(
    job: Job,
    path: Annotated[Path | None, typer.Argument(help="A MovieLens folder or zip.")] = None,
    ratings: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Ratings; - is standard input.")
    ] = None,
    events: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Orders, views and carts.")
    ] = None,
    items: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Items: titles and categories.")
    ] = None,
    dataset: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Download MovieLens, such as ml-latest-small."),
    ] = None,
    replace: Annotated[
        bool, typer.Option("--replace", help="Make the table equal to the file or source.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Say what would change; write nothing.")
    ] = False,
    force: Annotated[
        bool, typer.Option("--force", help="Mirror a source that is empty or far smaller.")
    ] = False,
) -> None:
    """Merge files into the database; with none, mirror the tables under [source]."""
    settings, given = job.settings(), sum(map(bool, (path, dataset, ratings or events or items)))
    if settings.source and not given:
        mirrored = recsys.mirror(settings, force=force, replace=replace, dry_run=dry_run)
        job.report(mirrored, *summary(mirrored))
        return
    if given != 1:
        raise BadSettings(
            "Give one of: a MovieLens folder or zip; --dataset; --ratings, --events and --items."
            " To mirror your own tables, name them with `recsys init TABLE`."
        )
    if dataset:
        from recsys.data.downloads import download

        path = download(dataset, progress=not job.quiet and sys.stderr.isatty())
    loaded = recsys.load(
        settings,
        path,
        ratings=ratings,
        events=events,
        items=items,
        replace=replace,
        dry_run=dry_run,
    )
    job.report(loaded, *summary(loaded))


def summary(loaded: "Loaded") -> Iterator[str]:
    for read in loaded.inputs:
        yield from _understood(read)
    for name in ("ratings", "events", "items", "categories", "blocked"):
        if tally := getattr(loaded, name):
            yield f"{name.capitalize()}: {tally}."
        if name == "events" and loaded.event_counts:
            yield from _events(loaded.event_counts)
    if loaded.ratings:
        yield f"Duplicates resolved: {loaded.duplicates:,}."
    if loaded.forgotten:
        yield f"Rows of forgotten users, left out: {loaded.forgotten:,}."
    if loaded.skipped:
        yield f"Rows that lack an id, left out: {loaded.skipped:,}."
    for bad in loaded.bad_rows:
        yield f"Bad rows, left out: {bad.count:,}. The first is in {bad.example}"
    if loaded.unrated:
        yield f"Rows without a rating, each counted as a like: {loaded.unrated:,}."
    if loaded.rated_items:
        known, empty = loaded.rated_items_known or 0, loaded.rated_items_known is None
        note = ", since it is empty" if empty else ""
        which = "Items of ratings and events" if loaded.ratings else "Items of events"
        which = which if loaded.events else "Rated items"
        yield f"{which} in the catalogue: {known:,} of {loaded.rated_items:,}{note}."
    if loaded.scale:
        yield f"Scale{', provisional while ratings are few' * loaded.provisional}: {loaded.scale}."
    if loaded.dry_run:
        yield "This was a dry run. Nothing was written."


def _events(counts: "EventCounts") -> Iterator[str]:
    from recsys.pipelines.intake.events import ASSUMED

    if counts.assumed:
        yield ASSUMED
    if counts.kinds:
        yield f"By kind: {', '.join(f'{kind} {n:,}' for kind, n in counts.kinds.items())}."
    if counts.guests:
        yield f"Events of guests: {counts.guests:,}."
    if counts.left_out:
        yield f"Failed, cancelled or ignored rows, left out: {counts.left_out:,}."
    if counts.too_old:
        yield f"Events older than events.keep_days, left out: {counts.too_old:,}."


def _understood(read: "Understood") -> Iterator[str]:
    from recsys.data.account import MOST_COUNTED
    from recsys.data.cells import listed, quote

    legacy = read.encoding and not read.encoding.lower().startswith("utf")
    yield f"{read.origin}{f', read as {read.encoding} (files.encoding)' if legacy else ''}:"
    for taken in read.taken:
        count = f"over {MOST_COUNTED:,}" if taken.distinct is None else f"{taken.distinct:,}"
        values = (
            "empty"
            if taken.example is None
            else f"{count} distinct, such as {quote(taken.example)}"
        )
        verb = "are" if taken.role == "categories" else "is"
        yield f"  The {taken.role} {verb} {quote(taken.column)}: {values}."
    if read.left:
        yield f"  Left out: {listed(read.left)}."
