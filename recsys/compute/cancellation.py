"""Tells worker threads that their map has ended, since only the main thread receives signals."""

import threading
from concurrent.futures import CancelledError

_thread = threading.local()


def work_until(cancelled: threading.Event) -> None:
    """Make this thread a worker of the map that sets the event when it ends."""
    _thread.cancelled = cancelled


def is_worker() -> bool:
    return hasattr(_thread, "cancelled")


def stop_if_cancelled() -> None:
    """Call it within a long block, so that a signal or an error need not wait for the block."""
    if is_worker() and _thread.cancelled.is_set():
        raise CancelledError
