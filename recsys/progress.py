"""Stages of long work. The library names them; a command decides how they are shown."""

import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TypeVar

Step = TypeVar("Step")


@dataclass(eq=False)
class Stage:
    name: str
    total: int | None = None
    done: int = 0
    seconds: float = 0.0
    watchers: tuple["Watcher", ...] = field(default=(), repr=False)

    def advance(self, steps: int = 1) -> None:
        self.done += steps
        for watcher in self.watchers:
            watcher.moved(self)


class Watcher:
    def moved(self, stage: Stage) -> None:
        """The stage began, or got further."""

    def ended(self, stage: Stage) -> None:
        """The stage ended without an error."""


class Timings(Watcher):
    """The seconds of the stages, by name."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}

    def ended(self, stage: Stage) -> None:
        self.seconds[stage.name] = round(self.seconds.get(stage.name, 0) + stage.seconds, 3)


current_run: ContextVar[int | None] = ContextVar("run", default=None)
_stage: ContextVar[Stage | None] = ContextVar("stage", default=None)
_watchers: ContextVar[tuple[Watcher, ...]] = ContextVar("watchers", default=())


@contextmanager
def watching(watcher: Watcher) -> Iterator[None]:
    token = _watchers.set((*_watchers.get(), watcher))
    try:
        yield
    finally:
        _watchers.reset(token)


@contextmanager
def log_run(run_id: int) -> Iterator[None]:
    """Marks log lines with the run's id."""
    token = current_run.set(run_id)
    try:
        yield
    except BaseException as error:
        error.run_id = run_id  # type: ignore[attr-defined]  # it is logged after the run has ended
        raise
    finally:
        current_run.reset(token)


@contextmanager
def stage(name: str, total: int | None = None) -> Iterator[Stage]:
    """Stages within a stage are its own business, and are not shown."""
    current, start = Stage(name, total, watchers=_watchers.get()), time.perf_counter()
    current.advance(0)
    watchers, outer = _watchers.set(()), _stage.set(current)
    try:
        yield current
    finally:
        _watchers.reset(watchers)
        _stage.reset(outer)
    current.seconds = time.perf_counter() - start
    for watcher in current.watchers:
        watcher.ended(current)


def steps(each: Collection[Step]) -> Iterator[Step]:
    """Yields them, as the progress of the stage that is open."""
    current = _stage.get() or Stage("")
    current.total, current.done = len(each), 0
    for step in each:
        yield step
        current.advance()
