"""Times whole processes."""

import os
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

RECSYS = Path(sys.executable).with_name("recsys")


def timed_process(command):
    """Its seconds and its peak gigabytes."""
    start = time.perf_counter()
    process = subprocess.Popen([str(word) for word in command])
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"Failed: {command[:2]}")
    unit = 1 if sys.platform == "darwin" else 1024
    return time.perf_counter() - start, usage.ru_maxrss * unit / 1e9


def timed(*arguments):
    """The same, of a recsys command."""
    return timed_process([RECSYS, *arguments, "--quiet"])


def apart(work, *arguments):
    """In a process of its own, since a child's peak memory starts at its parent's."""
    with ProcessPoolExecutor(1) as pool:
        return pool.submit(work, *arguments).result()
