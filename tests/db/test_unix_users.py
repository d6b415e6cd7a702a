"""The job and the application open one SQLite file as different Unix users."""

import os
import shutil
import subprocess
import tempfile
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

import pytest

from tests.faults.forks import Fork, forkserver
from tests.faults.tiny import NEWCOMER, TOP_N, USERS, rate
from tests.sites import Site, sqlite_only
from tests.test_docs import blocks

pytest_plugins = ["tests.faults.fixtures"]
pytestmark = [sqlite_only, pytest.mark.skipif(os.geteuid() != 0, reason="Only root can be others")]

JOB, APPLICATION, SHARED = 61001, 61002, 61003


def become(user):
    os.setgroups([SHARED])
    os.setgid(user)
    os.setuid(user)
    os.umask(0o022)


def serve(site, pipe, writes):
    become(APPLICATION)
    with closing(site.connect()) as connection:
        listed = connection.execute("SELECT * FROM recommendations WHERE user_id = ?", [USERS[0]])
        rows = len(listed.fetchall())
        if writes:
            rate(site, NEWCOMER, 1)
        pipe.send(rows)
        pipe.recv()


@contextmanager
def application(site, writes):
    """It opens the file first, so the -wal and -shm files are its own."""
    ours, theirs = forkserver().Pipe()
    process = forkserver().Process(target=serve, args=(site, theirs, writes), daemon=True)
    process.start()
    theirs.close()
    assert ours.recv() == TOP_N and (site.folder / "recsys.db-wal").stat().st_uid == APPLICATION
    yield
    ours.send(None)
    process.join()


@pytest.fixture
def shared(tiny):
    """As the job leaves it, in a folder that others can reach."""
    with tempfile.TemporaryDirectory() as name:
        file = Path(shutil.copy(tiny.folder / "recsys.db", name))
        for path, mode in ((file, 0o644), (file.parent, 0o755)):
            os.chown(path, JOB, JOB)
            path.chmod(mode)
        yield Site(f"sqlite:///{file}", file.parent)


def test_with_the_documented_set_up_both_read_and_write(shared):
    (set_up,) = (block for block in blocks("docs/operations.md", "sh") if "chgrp" in block)
    lines = [line for line in set_up.splitlines() if line.startswith(("chgrp", "chmod"))]
    script = "\n".join(lines).replace("/var/lib/recsys", str(shared.folder))
    subprocess.run(["sh", "-ec", script.replace("recsys-db", str(SHARED))], check=True)
    as_job = partial(become, JOB)
    with application(shared, writes=True), Fork(shared, "refresh", prepare=as_job) as job:
        job.succeeds()
    assert len(shared.list_of(NEWCOMER)) == TOP_N


def test_without_it_the_error_names_the_file_that_is_in_the_way(shared):
    shared.folder.chmod(0o777)
    as_job = partial(become, JOB)
    with application(shared, writes=False), Fork(shared, "refresh", prepare=as_job) as job:
        error = job.fails(74)
    assert f"recsys.db-wal, which belongs to user {APPLICATION}" in error and "one group" in error
