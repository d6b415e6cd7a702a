"""Each fault gives one clear line and its exit code, and the last good run stays live."""

import resource
import shutil
import sys
from pathlib import Path

import pytest

from tests.faults.drills import PUBLISHING
from tests.faults.forks import Fork
from tests.faults.proxy import Proxy
from tests.faults.tiny import (
    TRAIN,
    TRAIN_ALL,
    USERS,
    fill,
    live_run,
    ratings,
    stored_runs,
)
from tests.scratch_postgres import CAREFREE, scratch_postgres
from tests.sites import Site, postgres_only, recsys, sqlite_only

pytest_plugins = ["tests.faults.fixtures"]


def limit_files():
    resource.setrlimit(resource.RLIMIT_FSIZE, (150_000, 150_000))


@sqlite_only
def test_a_file_that_cannot_grow(tiny):
    before = tiny.list_of(USERS[0])
    with Fork(tiny, *TRAIN_ALL, prepare=limit_files) as train:
        assert "space" in train.fails(74)
    assert tiny.list_of(USERS[0]) == before
    assert tiny.sql("PRAGMA integrity_check") == [("ok",)]


@postgres_only
@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux has /dev/full.")
def test_a_full_disk_on_the_server(site, server):
    site.load(ratings())
    site.run(*TRAIN)  # which leaves this table empty
    file = server.home / "data" / site.one("SELECT pg_relation_filepath('run_similar_users')")
    spare = Path(shutil.move(file, server.home / "spare"))
    file.symlink_to("/dev/full")
    try:
        assert "No space left on device. Free some space" in site.refuses(*TRAIN_ALL, code=74)
    finally:
        spare.replace(file)
    assert "No space left" in site.json("status", code=7)["last_failure"]["error"]
    assert (live_run(site), stored_runs(site)) == (1, {1})
    site.run(*TRAIN_ALL)


def test_a_read_only_database_refuses_every_write_and_answers_every_question(tiny):
    tiny.run(*TRAIN)
    url = f"sqlite:///file:{tiny.folder}/recsys.db?mode=ro&uri=true"
    if tiny.postgres:
        url = tiny.url
        tiny.sql(f"ALTER DATABASE {url.rpartition('/')[2]} SET default_transaction_read_only = on")
    frozen, path = Site(url, tiny.folder), tiny.file("again.csv", ratings())
    for command in (TRAIN, ["refresh"], ["rollback"], ["forget", 1], ["load", "--ratings", path]):
        assert "only" in frozen.refuses(*command, code=74)
    assert frozen.json("status")["live"]["run_id"] == 2
    assert len(frozen.json("runs")) == 2


@sqlite_only
def test_a_file_that_is_no_database(site):
    site.file("recsys.db", "user,item\n" * 100)
    assert "not a database" in site.refuses("refresh", code=69)
    assert "not a database" in site.refuses("migrate", code=69)


@postgres_only
def test_an_outage_that_lasts_ends_the_job_and_status_tells(tiny):
    impatient = "--set=retry_seconds=0.3"
    with (
        Proxy(tiny.url) as proxy,
        Fork(tiny, *TRAIN, impatient, holds=["copy"], url=proxy.url) as train,
    ):
        assert train.held()
        proxy.refusals = 1000
        proxy.cut()
        assert "run 2: Error:" in train.go_on().fails(69)
    tiny.sql("UPDATE job_leases SET expires_at = now()")
    assert "lost its database" in tiny.refuses("status", code=7)
    tiny.run(*TRAIN)


@postgres_only
def test_a_job_that_starts_during_a_brief_outage_waits_for_its_end(tiny):
    tiny.run(*TRAIN)
    with Proxy(tiny.url) as proxy:
        proxy.refusals = 3
        Site(proxy.url, tiny.folder).run("rollback")
    assert (proxy.refusals, live_run(tiny)) == (0, 1)


@postgres_only
@pytest.mark.parametrize("step", ["sql INSERT INTO run_records", PUBLISHING])
def test_a_commit_whose_answer_is_lost_counts_once(tiny, step):
    with (
        Proxy(tiny.url) as proxy,
        Fork(tiny, *TRAIN, holds=[step, "commit", "sql"], url=proxy.url) as train,
    ):
        assert train.held() and train.go_on().held()
        proxy.lose_next_answer_to_commit = True
        assert train.go_on().held()
        if step == PUBLISHING:
            tiny.run("rollback")
        train.go_on().succeeds()
    assert tiny.column("SELECT status FROM runs") == ["published"] * 2
    assert live_run(tiny) == (1 if step == PUBLISHING else 2)


def test_a_run_whose_commits_a_failover_lost_is_not_published(tmp_path):
    """The server comes back as a copy that lacks the users' lists, as a lagging standby would."""
    with scratch_postgres(*CAREFREE) as server:
        site = fill(Site(server.url(), tmp_path))
        data, copy = server.home / "data", server.home / "copy"
        holds = ["stage Writing users' lists", "stage Writing items' lists"]
        with Fork(site, *TRAIN, holds=holds) as train:
            assert train.held()
            server.copy_data(copy)
            assert train.go_on().held()
            server.crash()
            data.rename(server.home / "lost")
            copy.rename(data)
            server.start()
            assert "lost what this train had committed" in train.go_on().fails(75)
        assert live_run(site) == 1 and site.list_of(USERS[0])


@pytest.mark.parametrize(
    ("url", "code"),
    [
        ("postgresql://me:hunter2%25x@127.0.0.1:{port}/none", 69),
        ("postgres://me@127.0.0.1:{port}/none?password=hunter2&sslpassword=hunter2", 69),
        ("postgresql://me:hunter2@127.0.0.1:{port}/none?no_such_option=1", 78),
        ("postgresql://me:a@hunter2@127.0.0.1:{port}/none", 78),
        ("postgresql://me:a@127.0.0.1:{port}/hunter2@127.0.0.1/none", 78),
        ("postgresql://me:hunter2@127.0.0.1:port/none", 78),
    ],
)
def test_a_bad_url_is_explained_without_its_password(server, url, code):
    address = url.format(port=server.port)
    result = recsys("status", "--db", address, "--set=retry_seconds=0", code=code)
    assert len(result.output.splitlines()) == 1
    assert "hunter2" not in result.output
