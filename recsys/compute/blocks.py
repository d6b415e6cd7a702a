"""All parallel work: one map over blocks of rows, run by threads."""

import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import chain, islice, pairwise
from typing import TypeVar

import numpy as np
import scipy.linalg  # noqa: F401  (SciPy's own BLAS can be limited only once it is loaded)
from joblib import cpu_count
from threadpoolctl import threadpool_limits

from recsys.compute.arrays import Ints
from recsys.compute.cancellation import is_worker, work_until

Block = TypeVar("Block")
Result = TypeVar("Result")

_count: ContextVar[int | None] = ContextVar("threads", default=None)


def thread_count() -> int:
    """The threads that the caller may use. joblib counts only the cores that a container allows."""
    if is_worker():
        return 1
    return _count.get() or int(cpu_count())


@contextmanager
def threads(limit: int | None = None) -> Iterator[None]:
    """Run blocks and Arrow on at most `limit` threads, and keep BLAS from starting its own."""
    import pyarrow as pa

    token = _count.set(min(limit or sys.maxsize, thread_count()))
    torch = sys.modules.get("torch")
    callers_count = torch.get_num_threads() if torch else cpu_count()
    arrows_count = pa.cpu_count()
    try:
        pa.set_cpu_count(thread_count())
        with threadpool_limits(1, "blas"):
            yield
    finally:
        _count.reset(token)
        pa.set_cpu_count(arrows_count)
        if torch := sys.modules.get("torch"):  # the work may have imported it
            torch.set_num_threads(callers_count)


def map_blocks(
    work: Callable[[Block], Result], blocks: Iterable[Block], most_threads: int = sys.maxsize
) -> Iterator[Result]:
    """Yield `work(block)` in order. Only a few results wait, so memory stays bounded."""
    count, rest = min(thread_count(), most_threads), iter(blocks)
    first = list(islice(rest, 2))
    blocks = chain(first, rest)
    if count == 1 or len(first) < 2:
        yield from map(work, blocks)
        return
    cancelled = threading.Event()
    pool = ThreadPoolExecutor(count, initializer=work_until, initargs=(cancelled,))
    waiting: deque[Future[Result]] = deque()
    try:
        for block in blocks:
            waiting.append(pool.submit(work, block))
            if len(waiting) > 3 * count:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        cancelled.set()
        pool.shutdown(cancel_futures=True)


def each_block(
    work: Callable[[Block], object], blocks: Iterable[Block], most_threads: int = sys.maxsize
) -> None:
    """For work that has no result, as when it fills its own part of an array."""
    deque(map_blocks(work, blocks, most_threads), maxlen=0)


def row_blocks(rows: int, size: int) -> list[slice]:
    """Equal blocks of at most `size` rows."""
    edges = np.linspace(0, rows, -(-rows // size) + 1).round().astype(int).tolist()
    return [slice(*pair) for pair in pairwise(edges)]


def entry_blocks(starts: Ints, size: int) -> list[slice]:
    """Blocks of a sparse matrix's rows that hold about `size` entries each."""
    edges = np.searchsorted(starts, np.arange(size, starts[-1], size)).tolist()
    return [slice(*pair) for pair in pairwise(sorted({0, *edges, len(starts) - 1}))]
