"""Commands as real processes, which can be held at any moment of their work.

A moment is the start of a stage (`stage Reading the data`), a statement about to be sent
(`sql UPDATE …`), the middle of a COPY (`copy`), or a commit of changes about to be sent (`commit`).
"""

import multiprocessing
import multiprocessing.forkserver
import os
import signal
import sys
import threading
import uuid
from contextlib import suppress
from functools import cache
from pathlib import Path
from unittest import mock

import psycopg
import sqlalchemy as sa
from recsys.jobs.main import app

from recsys.progress import Watcher, watching

PATIENCE = 180
START = 0


@cache
def forkserver():
    """Forked from a process of its own: a child must inherit no thread and no open SQLite file."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__, "tests.faults.warm"])
    with mock.patch.dict(os.environ, PYTHONPATH=str(Path(__file__).parents[2])):
        multiprocessing.forkserver.ensure_running()
    return context


class Fork:
    """`holds` are the moments at which it waits, in order: by number, or by how they begin."""

    def __init__(self, site, *arguments, holds=(), prepare=None, url=None):
        self.files = site.folder / f"job-{uuid.uuid4().hex[:8]}"
        self.files.mkdir()
        self.pipe, theirs = forkserver().Pipe()
        command = [*map(str, arguments), "--db", url or site.url]
        self.process = forkserver().Process(
            target=_run, args=(command, list(holds), prepare, self.files, theirs), daemon=True
        )
        self.process.start()
        theirs.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.join()
        self.pipe.close()

    def held(self):
        """Waits for its next hold. False if it has ended instead."""
        assert self.pipe.poll(PATIENCE), f"It hangs after: {self.moments[-1:]}"
        try:
            return self.pipe.recv()
        except (EOFError, ConnectionError):
            return False

    def go_on(self):
        with suppress(ConnectionError):
            self.pipe.send(None)
        return self

    def signal(self, number):
        if self.process.is_alive():
            with suppress(ProcessLookupError):
                os.kill(self.process.pid, number)
        return self

    def ends_within(self, seconds):
        self.process.join(seconds)
        return not self.process.is_alive()

    @property
    def code(self):
        assert self.ends_within(PATIENCE), f"It hangs after: {self.moments[-1:]}"
        return self.process.exitcode

    @property
    def output(self):
        return (self.files / "output").read_text()

    @property
    def moments(self):
        return (self.files / "moments").read_text().splitlines()

    def succeeds(self):
        assert self.code == 0, self.output
        return self

    def fails(self, *codes):
        """Its one line of error."""
        assert self.code in codes, f"{self.code}: {self.output}"
        assert len(self.output.splitlines()) == 1, self.output
        return self.output


def moments_of(site, *arguments, **options):
    """Runs the command to its end."""
    with Fork(site, *arguments, **options) as rehearsal:
        return rehearsal.succeeds().moments


def stages_of(site, *arguments):
    moments = moments_of(site, *arguments)
    return list(dict.fromkeys(moment for moment in moments if moment.startswith("stage")))


class _Moments(Watcher):
    def __init__(self, holds, record, pipe):
        self.holds, self.record, self.pipe = holds, record, pipe
        self.count, self.stage = 0, None

    def reach(self, moment):
        if threading.current_thread() is not threading.main_thread():
            return
        print(moment, file=self.record, flush=True)
        number, self.count = self.count, self.count + 1
        hold = self.holds[0] if self.holds else None
        if hold == number or (isinstance(hold, str) and moment.startswith(hold)):
            self.holds.pop(0)
            self.pipe.send(moment)
            self.pipe.recv()

    def moved(self, stage):
        if stage is not self.stage:
            self.stage = stage
            self.reach(f"stage {stage.name}")

    def statement(self, connection, cursor, statement, *_):
        words = " ".join(statement.split())
        if words.startswith(("INSERT", "UPDATE", "DELETE", "CREATE")):
            connection.info["has_written"] = True
        self.reach(f"sql {words[:80]}")

    def commit(self, connection):
        if connection.info.pop("has_written", False):
            self.reach("commit")


def _run(command, holds, prepare, files, pipe):
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with (files / "output").open("w") as output, (files / "moments").open("w") as record:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(output.fileno(), stream.fileno())
        moments, write = _Moments(holds, record, pipe), psycopg.Copy.write
        sa.event.listen(sa.Engine, "before_cursor_execute", moments.statement)
        sa.event.listen(sa.Engine, "commit", moments.commit)
        psycopg.Copy.write = lambda copy, data: (moments.reach("copy"), write(copy, data))[1]
        if prepare:
            prepare()
        with watching(moments):
            app([*command, "--quiet"], prog_name="recsys")
