"""Who runs the heavy maps over blocks: this machine's threads, unless a cluster stands in."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

from recsys.compute.blocks import map_blocks

Result = TypeVar("Result")


class Workers:
    entries_at_once = 100_000  # of a sparse matrix, in one block

    def hold(self, value: Any) -> Any:
        """Stands for `value` in the blocks of many maps, and travels only once."""
        return value

    def map(
        self, work: Callable[..., Result], blocks: Iterable[tuple[Any, ...]]
    ) -> Iterator[Result]:
        """Yield `work(*block)` in order. `work` may run elsewhere, on copies, and twice."""
        return map_blocks(lambda block: work(*block), blocks)


THREADS = Workers()
_workers: ContextVar[Workers] = ContextVar("workers", default=THREADS)


def workers() -> Workers:
    return _workers.get()


@contextmanager
def using(chosen: Workers) -> Iterator[None]:
    token = _workers.set(chosen)
    try:
        yield
    finally:
        _workers.reset(token)
