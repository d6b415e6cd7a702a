import signal
import time
from contextlib import closing

import pytest
import sqlalchemy as sa

from tests.faults.forks import Fork, stages_of
from tests.faults.tiny import NEWCOMER, TRAIN, TRAIN_ALL, live_run, rate, ratings, stored_runs
from tests.sites import sqlite_only

pytest_plugins = ["tests.faults.fixtures"]

PROMPTLY = 15  # on a loaded machine; and less than the time after which a stuck job just dies
FOREVER = "WITH RECURSIVE n AS (SELECT 1 AS i UNION ALL SELECT i FROM n) SELECT count(*) FROM n"


def stop(job, number=signal.SIGTERM):
    assert job.signal(number).ends_within(PROMPTLY)
    assert f"Stopped by {number.name}." in job.fails(128 + number)


def test_sigterm_in_each_stage_of_train_is_recorded_and_frees_the_lease(tiny):
    stages = stages_of(tiny, *TRAIN_ALL)
    assert len(stages) > 5
    for stage in stages:
        with Fork(tiny, *TRAIN_ALL, holds=[stage]) as train:
            assert train.held()
            stop(train)
        newest = tiny.sql("SELECT status, error FROM runs ORDER BY run_id DESC LIMIT 1")
        assert newest == [("failed", "Stopped by SIGTERM.")], stage
        assert live_run(tiny) == 2
    tiny.run("refresh")
    assert stored_runs(tiny) == {1, 2}
    tidying = ["sql UPDATE recsys_state SET live_run_id", "sql DELETE FROM changed_users"]
    with Fork(tiny, *TRAIN, holds=tidying) as train:
        assert train.held() and train.go_on().held()
        stop(train)
    assert tiny.json("status")["live"]["run_id"] > 2


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_undoes_a_load_and_leaves_a_refresh_for_next_time(tiny, number):
    path = tiny.file("more.csv", ratings().assign(movieId=ratings().movieId + 1000))
    rate(tiny, NEWCOMER, 1)
    for command, hold in (
        (("load", "--ratings", path), "stage Writing ratings"),
        (("load", "--ratings", path), "commit"),
        (("refresh",), "sql DELETE FROM run_lists"),
    ):
        with Fork(tiny, *command, holds=[hold]) as job:
            assert job.held()
            stop(job, number)
    assert tiny.one("SELECT count(*) FROM ratings") == len(ratings()) + 1
    assert tiny.json("refresh")["users"] == 1


def test_sigterm_ends_a_wait_for_a_lock(tiny):
    with closing(tiny.connect()) as other:
        other.execute("BEGIN; LOCK ratings" if tiny.postgres else "BEGIN IMMEDIATE")
        path = tiny.file("again.csv", ratings())
        with Fork(tiny, "load", "--ratings", path, holds=["stage Reading"]) as load:
            assert load.held()
            assert not load.go_on().ends_within(0.5)
            stop(load)


def make_a_statement_endless():
    def swap(connection, cursor, statement, parameters, *_):
        return (FOREVER, ()) if statement.startswith("ANALYZE") else (statement, parameters)

    sa.event.listen(sa.Engine, "before_cursor_execute", swap, retval=True)


@sqlite_only
def test_sigterm_ends_a_long_statement(tiny):
    with Fork(tiny, *TRAIN, holds=["sql ANALYZE"], prepare=make_a_statement_endless) as train:
        assert train.held()
        assert not train.go_on().ends_within(0.2)
        stop(train)
    assert tiny.one("SELECT status FROM runs WHERE run_id = 2") == "failed"


class Finalizer:
    def __del__(self):
        signal.raise_signal(signal.SIGTERM)


def signal_within_a_finalizer():
    def first_connection(*_):
        Finalizer()
        time.sleep(2 * PROMPTLY)

    sa.event.listen(sa.Engine, "engine_connect", first_connection, once=True)


@sqlite_only
def test_a_signal_that_python_drops_still_ends_the_job(tiny):
    with Fork(tiny, *TRAIN, prepare=signal_within_a_finalizer) as train:
        assert "Stopped by SIGTERM." in train.fails(143)
