"""What all commands share: their flags, their output, and how they end."""

import dataclasses
import functools
import inspect
import json
import logging
import traceback
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from recsys.errors import BadSettings, RecsysError

from . import logs, tables
from .signals import Stopped, stopping_on_signals

if TYPE_CHECKING:
    from recsys.settings import Settings

log = logging.getLogger("recsys")
Count = Annotated[int, typer.Option("-n", min=1, max=1000, help="How many to show.")]
Models = Annotated[
    str | None,
    typer.Option(metavar="A,B", help="lfm, user2vec, sequence, lfm-sgd or package.module:Class."),
]


@dataclasses.dataclass
class Job:
    db: Annotated[str | None, typer.Option(metavar="URL", help="The database; or RECSYS_DB.")] = (
        None
    )
    set_: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Any setting; repeatable."),
    ] = None
    config: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The settings; by default recsys.toml.")
    ] = None
    threads: Annotated[int | None, typer.Option(metavar="N", help="Use fewer threads.")] = None
    quiet: Annotated[bool, typer.Option("--quiet", "-q", help="Print nothing on success.")] = False
    as_json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False

    def settings(self, *unset: str, **flags: Any) -> "Settings":
        """`flags` are the command's own that stand for settings. The `unset` are ignored."""
        from recsys.settings import Settings

        given: dict[str, Any] = dict.fromkeys(unset)
        for pair in self.set_ or ():
            key, equals, value = pair.partition("=")
            if not equals or not key.strip():
                raise BadSettings("--set takes KEY=VALUE, as in --set lfm.factors=32.")
            given[key.strip()] = value
        flags |= {"db": self.db, "config": self.config, "threads": self.threads}
        settings = Settings(**given | {k: v for k, v in flags.items() if v is not None})
        logs.use_format(settings.log_format)
        return settings

    def report(self, result: Any, *for_people: str | tables.Table) -> None:
        if self.as_json:
            typer.echo(json.dumps(result, default=_as_json, indent=2))
        elif not self.quiet:
            tables.print_all(for_people)


def command(work: Callable[..., None]) -> Callable[..., None]:
    """Make a command of a function whose first parameter is a `Job`."""
    shared = inspect.signature(Job).parameters
    own = list(inspect.signature(work).parameters.values())[1:]

    @functools.wraps(work)
    def run(**arguments: Any) -> None:
        job = Job(**{name: arguments.pop(name) for name in shared})
        with logs.showing(job.quiet):
            _run(work, job, arguments)

    run.__signature__ = inspect.Signature([*own, *shared.values()])  # type: ignore[attr-defined]
    run.__annotations__ = {p.name: p.annotation for p in [*own, *shared.values()]}
    return run


def _run(work: Callable[..., None], job: Job, arguments: dict[str, Any]) -> None:
    try:
        with stopping_on_signals():
            work(job, **arguments)
    except (RecsysError, Stopped) as error:
        log.error("%s", error, extra={"run_id": getattr(error, "run_id", None)})
        raise typer.Exit(error.exit_code) from None
    except MemoryError:
        log.error("Out of memory. Give the job more; docs/benchmarks.md says what it needs.")
        raise typer.Exit(1) from None
    except Exception as error:
        if not logs.in_json() or isinstance(error, typer.Exit | typer.Abort | typer.BadParameter):
            raise
        trace = traceback.format_exc()  # as one record
        log.error("%s", trace, extra={"run_id": getattr(error, "run_id", None)})
        raise typer.Exit(1) from None


def _as_json(value: Any) -> Any:
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return dataclasses.asdict(value)
    return value.isoformat() if isinstance(value, datetime) else str(value)
