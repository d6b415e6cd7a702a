"""What a job says on standard error: progress bars on a terminal, and dated lines elsewhere."""

import json
import logging
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime

from recsys.progress import Stage, Watcher, current_run, watching

from .tables import printable

log = logging.getLogger("recsys")
NOTABLE_SECONDS = 1


class Lines(logging.Handler):
    as_json = False

    def emit(self, record: logging.LogRecord) -> None:
        time = datetime.fromtimestamp(record.created, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        run_id = getattr(record, "run_id", None) or current_run.get()
        level, message = record.levelname.lower(), record.getMessage()
        if self.as_json:
            line = json.dumps({"time": time, "level": level, "run_id": run_id, "message": message})
        else:
            line = printable(message if record.levelno < logging.ERROR else f"Error: {message}")
            if not sys.__stderr__ or not sys.__stderr__.isatty():
                line = f"{time} {f'run {run_id}: ' if run_id else ''}{line}"
        with suppress(OSError):  # a full log must not fail the job
            print(line, file=sys.stderr)


class StageLines(Watcher):
    def ended(self, stage: Stage) -> None:
        if stage.seconds >= NOTABLE_SECONDS:
            log.info("%s took %.1f s.", stage.name, stage.seconds)


class Bars(Watcher):
    def __init__(self, stack: ExitStack) -> None:
        from rich import console, progress

        self.bars = progress.Progress(
            progress.SpinnerColumn(),
            "{task.description}",
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            progress.TimeElapsedColumn(),
            console=console.Console(file=sys.stderr),
            transient=True,
            redirect_stdout=False,
        )
        self.task = self.bars.add_task("")
        self.stage: Stage | None = None
        stack.callback(self.bars.stop)

    def moved(self, stage: Stage) -> None:
        if stage is not self.stage:
            self.bars.remove_task(self.task)
            self.stage, self.task = stage, self.bars.add_task(stage.name, total=stage.total)
            self.bars.start()
        self.bars.update(self.task, completed=stage.done)

    def ended(self, stage: Stage) -> None:
        self.bars.stop()


_lines = Lines()


def use_format(name: str) -> None:
    _lines.as_json = name == "json"


def in_json() -> bool:
    return _lines.as_json


@contextmanager
def showing(quiet: bool) -> Iterator[None]:
    use_format("text")
    log.setLevel(logging.ERROR if quiet else logging.INFO)
    log.addHandler(_lines)
    with ExitStack() as stack:
        stack.callback(log.removeHandler, _lines)
        # Libraries' warnings become our lines. Their logs, which Python would print, are dropped.
        stack.enter_context(warnings.catch_warnings())
        warnings.showwarning = lambda message, *_, **__: log.warning("%s", message)
        logging.root.addHandler(silence := logging.NullHandler())
        stack.callback(logging.root.removeHandler, silence)
        if not quiet:
            stack.enter_context(watching(Bars(stack) if sys.stderr.isatty() else StageLines()))
        yield
