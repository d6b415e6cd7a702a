"""A signal ends a job as an exception, so that it can record why and give back its lease."""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType
from typing import Any

NAMES = ("SIGINT", "SIGTERM", "SIGHUP")
SECONDS_TO_END = 20  # then the process dies, as when its database no longer answers


class Stopped(KeyboardInterrupt):
    """A signal. As for Ctrl-C, psycopg then cancels the statement that is running."""

    def __init__(self, number: int) -> None:
        super().__init__(f"Stopped by {signal.Signals(number).name}.")
        self.number, self.exit_code = number, 128 + number


@contextmanager
def stopping_on_signals() -> Iterator[None]:
    """After a signal, whatever a library has made of it leaves as `Stopped`."""
    received: list[Stopped] = []
    others_hook = sys.unraisablehook

    def stop(number: int, frame: FrameType | None) -> None:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # a second Ctrl-C ends the process at once
        if not received:  # `timeout` sends its signal twice
            received.append(Stopped(number))
            _die_in(SECONDS_TO_END)
            raise received[0]

    def repeat(unraisable: Any) -> None:
        """Python drops what is raised in a finalizer, or in a callback from C."""
        if isinstance(unraisable.exc_value, Stopped):
            number = received.pop().number
            signal.signal(number, stop)
            threading.Timer(0.01, os.kill, [os.getpid(), number]).start()
        else:
            others_hook(unraisable)

    with ExitStack() as stack:
        stack.callback(lambda: _die_in(0) if received else None)
        for number in (getattr(signal, name) for name in NAMES if hasattr(signal, name)):
            if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
                stack.callback(signal.signal, number, signal.signal(number, stop))
        sys.unraisablehook = repeat
        stack.callback(setattr, sys, "unraisablehook", others_hook)
        try:
            yield
        except BaseException as error:
            if not received:
                raise
            vars(received[0]).update(run_id=getattr(error, "run_id", None))
            raise received[0] from None


def _die_in(seconds: int) -> None:
    if hasattr(signal, "alarm"):
        signal.alarm(seconds)
