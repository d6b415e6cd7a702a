"""The `recsys` command."""

import gc
import io
import re
import sys
from importlib.metadata import version
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from recsys.errors import BadSettings

from . import (
    demo,
    evaluate,
    experiment,
    export,
    forget,
    init,
    load,
    migrate,
    refresh,
    report,
    rollback,
    runs,
    show,
    similar,
    status,
    superset,
    train,
)

_DATABASE_URL = re.compile(r"(?i)(-[\w-]+=)?((postgres|sqlite)[\w+]*://|[\w+]+://[^/]*:.*@)")
_TAKE_A_URL = ("--db", "--source", "--url", "--set")


class _Commands(TyperGroup):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Any other message about a stray URL would repeat it, with its password."""
        for before, word in zip(["", *args], args, strict=False):
            if _DATABASE_URL.match(word) and {before, word.partition("=")[0]}.isdisjoint(
                _TAKE_A_URL
            ):
                typer.echo("A database's URL goes after --db, or in RECSYS_DB.", err=True)
                raise typer.Exit(BadSettings.exit_code)
        return super().parse_args(ctx, args)


app = typer.Typer(
    cls=_Commands,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # they print local variables, and one may be a password
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(version("recsys-sql"))
        raise typer.Exit


@app.callback()
def _recsys(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """A batch recommender that lives in your own database. Try `recsys demo`."""


for command in (
    demo.demo,
    init.init,
    migrate.migrate,
    load.load,
    train.train,
    refresh.refresh,
    evaluate.evaluate,
    show.show,
    similar.similar,
    runs.runs,
    rollback.rollback,
    status.status,
    experiment.experiment,
    forget.forget,
    export.export,
    report.report,
    superset.superset,
):
    app.command()(command)


def main() -> None:
    gc.set_threshold(1_000_000)  # the libraries make a million objects, and none is garbage
    if isinstance(sys.stdout, io.TextIOWrapper):  # Under cron, it may lack a title's letters.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="recsys")
    finally:
        gc.freeze()  # spares the collection at exit
