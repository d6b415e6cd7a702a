"""Runs the maps over blocks on a Ray cluster."""

import logging
import signal
import socket
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import cycle
from typing import Any, TypeVar
from urllib.parse import urlsplit

from recsys.compute.blocks import threads
from recsys.compute.workers import Workers, using
from recsys.errors import BadSettings, RecsysError, Unreachable

Result = TypeVar("Result")
RETRIES = 5  # of a block whose node or process died

_unpacked: dict[Any, Any] = {}  # in a worker: the latest work, with the indexes that it has built


class Cluster(Workers):
    entries_at_once = 400_000  # a task costs about a millisecond

    def hold(self, value: Any) -> Any:
        import ray

        return ray.put(value)

    def map(
        self, work: Callable[..., Result], blocks: Iterable[tuple[Any, ...]]
    ) -> Iterator[Result]:
        """Block k always goes to the same node while that lives, and finds there what it held."""
        import ray
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        nodes = sorted(
            (n["NodeID"], n["Resources"].get("CPU", 0)) for n in ray.nodes() if n["Alive"]
        )
        cores = [
            node for turn in range(int(max(c for _, c in nodes))) for node, c in nodes if c > turn
        ]
        if not cores:
            raise Unreachable("The cluster has no node with a CPU. Start one with `ray start`.")
        task, held = ray.remote(max_retries=RETRIES)(_run), ray.put(_Copied(work))
        waiting: deque[Any] = deque()
        try:
            for block, node in zip(blocks, cycle(cores)):
                near = NodeAffinitySchedulingStrategy(node, soft=True)
                sent = (
                    part if isinstance(part, ray.ObjectRef) else _Copied(part) for part in block
                )
                waiting.append(task.options(scheduling_strategy=near).remote([held], *sent))
                if len(waiting) > 4 * len(cores):
                    yield ray.get(waiting.popleft())
            while waiting:
                yield ray.get(waiting.popleft())
        except ray.exceptions.RayTaskError as error:
            if isinstance(error.cause, RecsysError):
                raise error.cause from None
            raise
        except ray.exceptions.RayError as error:
            why = str(error).strip().partition("\n")[0]
            raise Unreachable(f"The cluster lost a block for good: {why}") from None


@dataclass(frozen=True)
class _Copied:
    """Arrives as a copy of the value. Ray's shared arrays are read-only, so every kernel that got
    one would be compiled a second time."""

    value: Any

    def __reduce__(self) -> tuple[Any, ...]:
        from ray import cloudpickle

        return cloudpickle.loads, (cloudpickle.dumps(self.value),)


def _run(held: list[Any], *block: Any) -> Any:
    import ray

    if held[0] not in _unpacked:
        _unpacked.clear()
        _unpacked[held[0]] = ray.get(held[0])
    with threads(1):
        return _unpacked[held[0]](*block)


@contextmanager
def on_cluster(address: str | None) -> Iterator[None]:
    """Without an address, work stays on this machine."""
    if address is None:
        yield
        return
    try:
        import ray
    except ImportError:
        raise BadSettings('A cluster needs Ray. Install recsys with the extra "ray".') from None
    joined = not ray.is_initialized()
    if joined:
        _join(address)
    try:
        with using(Cluster()):
            yield
    finally:
        if joined:
            ray.shutdown()


def _join(address: str) -> None:
    import ray

    handler = signal.getsignal(signal.SIGTERM)
    try:
        head = urlsplit(f"//{address}")
        if head.port is None:
            raise ValueError
        socket.create_connection(
            (head.hostname, head.port), 10
        ).close()  # Ray would try for minutes
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except ValueError:
        raise BadSettings(f"The cluster is {address!r}. Give its head as HOST:PORT.") from None
    except (OSError, RuntimeError) as error:
        why = str(error).strip().partition("\n")[0]
        raise Unreachable(f"The cluster at {address} cannot be joined: {why}.") from None
    finally:
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, handler)  # Ray puts in its own
