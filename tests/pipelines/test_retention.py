from contextlib import closing

from recsys.db import retention
from tests.faults.application import Application
from tests.faults.tiny import NEWCOMER, TRAIN, live_run, rate, stored_runs
from tests.sites import postgres_only, sqlite_only

pytest_plugins = ["tests.faults.fixtures"]

TRAIN_KEEPING_TWO = (*TRAIN, "--set=keep_runs=2")


def kept_runs(site):
    return set(site.column("SELECT run_id FROM runs WHERE is_kept"))


def test_the_last_three_runs_are_kept_and_the_history_of_all(tiny, monkeypatch):
    monkeypatch.setattr(retention, "ROWS_AT_ONCE", 500)
    for step in range(4):
        rate(tiny, NEWCOMER + step, 1)
        tiny.run(*TRAIN)
    assert kept_runs(tiny) == {3, 4, 5}
    assert stored_runs(tiny) == {2, 3, 4, 5}  # the next train reuses the space of run 2
    assert set(tiny.column("SELECT run_id FROM run_metrics")) == {1, 2, 3, 4, 5}
    assert set(tiny.column("SELECT user_id FROM changed_users")) == {NEWCOMER + 2, NEWCOMER + 3}


def test_the_run_that_was_live_last_is_kept_however_old(tiny):
    tiny.run(*TRAIN)
    tiny.run("rollback")
    tiny.run(*TRAIN_KEEPING_TWO)
    assert kept_runs(tiny) == {1, 3}


@sqlite_only
def test_fewer_than_two_runs_cannot_be_kept(tiny):
    assert "keep_runs" in tiny.refuses(*TRAIN, "--set=keep_runs=1", code=78)


@postgres_only
def test_a_blocked_clean_up_fails_no_run_stalls_no_reader_and_is_made_up_for(tiny):
    tiny.run(*TRAIN)
    tiny.run(*TRAIN_KEEPING_TWO)
    with closing(tiny.connect()) as other, Application(tiny):
        other.execute("BEGIN; SELECT FROM run_lists WHERE run_id = 1 FOR SHARE")
        assert "left for next time" in tiny.run(*TRAIN_KEEPING_TWO).stderr
        assert (live_run(tiny), stored_runs(tiny)) == (4, {1, 2, 3, 4})
    tiny.refuses("rollback", 1, code=67)
    tiny.run(*TRAIN_KEEPING_TWO)
    assert stored_runs(tiny) == {3, 4, 5}


@sqlite_only
def test_a_clean_up_that_fails_is_silent_under_quiet_and_fails_no_run(tiny):
    tiny.sql("CREATE TRIGGER no BEFORE DELETE ON run_topics BEGIN SELECT raise(ABORT, 'No.'); END")
    for _ in range(3):
        assert tiny.run(*TRAIN_KEEPING_TWO, "--quiet").output == ""
    assert tiny.json("status")["live"]["run_id"] == 4
