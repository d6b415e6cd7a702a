"""Only the main thread hears a signal. This is how the other threads learn that the job is over."""

import threading
from concurrent.futures import CancelledError

_thread = threading.local()


def work_until(abandoned: threading.Event) -> None:
    """Make this thread a worker of the map that sets the event when it ends."""
    _thread.abandoned = abandoned


def is_worker() -> bool:
    return hasattr(_thread, "abandoned")


def stop_if_abandoned() -> None:
    """For a block that may take long: a signal or an error elsewhere waits for it to end."""
    if is_worker() and _thread.abandoned.is_set():
        raise CancelledError
