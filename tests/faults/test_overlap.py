"""Jobs beside each other, and beside jobs that are frozen or dead."""

import signal
import time
from contextlib import ExitStack, closing

import pytest

from tests.faults.drills import PUBLISHING, freeze
from tests.faults.forks import Fork
from tests.faults.tiny import (
    NEWCOMER,
    SHORT_LEASE,
    TRAIN,
    TRAIN_ALL,
    USERS,
    live_run,
    rate,
    ratings,
    stored_runs,
    tables_naming,
    wait_out_leases,
    wait_until,
)
from tests.sites import postgres_only, sqlite_only

pytest_plugins = ["tests.faults.fixtures"]

AMID_WRITING = "stage Writing items' lists"


@pytest.mark.parametrize("hold", ["stage Fitting lfm", AMID_WRITING])
def test_refresh_forget_and_rollback_work_while_train_runs(tiny, hold):
    tiny.run(*TRAIN)
    with Fork(tiny, *TRAIN_ALL, holds=[hold]) as train:
        assert train.held()
        rate(tiny, NEWCOMER, 1)
        tiny.run("rollback")
        tiny.run("forget", USERS[0])
        assert tiny.json("refresh") == {"run_id": 1, "users": 1}
        assert tiny.list_of(NEWCOMER)
        train.go_on().succeeds()
    assert live_run(tiny) == 3
    assert tiny.list_of(NEWCOMER)
    assert tables_naming(tiny, USERS[0]) == {"forgotten_users"}


def test_train_forget_and_rollback_work_while_refresh_runs(tiny):
    rate(tiny, USERS[0], 1)
    rate(tiny, NEWCOMER, 1)
    with Fork(tiny, "refresh", holds=["stage Refreshing"]) as refresh:
        assert refresh.held()
        tiny.run(*TRAIN)
        tiny.run("forget", USERS[0])
        tiny.run("rollback")
        refresh.go_on().succeeds()
    assert tiny.list_of(NEWCOMER)
    assert tables_naming(tiny, USERS[0]) == {"forgotten_users"}


def test_ten_first_loads_at_once_all_succeed(site):
    path = site.file("ratings.csv", ratings())
    with ExitStack() as stack:
        command = ("load", "--ratings", path, "--threads=1")
        jobs = [
            stack.enter_context(Fork(site, *command, holds=["stage Reading"])) for _ in range(10)
        ]
        assert all(job.held() for job in jobs)
        for job in [job.go_on() for job in jobs]:
            job.succeeds()
    assert site.one("SELECT count(*) FROM ratings") == len(ratings())


def kill_amid_writing(site):
    """With a lease that the test ends, so that a slow machine cannot end it sooner."""
    with Fork(site, *TRAIN_ALL, holds=[AMID_WRITING]) as train:
        assert train.held()
    site.sql("UPDATE job_leases SET expires_at = '2020-01-01T00:00:00.000Z'")


def test_a_dead_jobs_lease_holds_for_at_most_two_minutes(tiny):
    with Fork(tiny, *TRAIN, holds=["stage Reading"]) as train:
        assert train.held()
    assert "Try later" in tiny.refuses(*TRAIN, code=75)
    soon = (
        "now() + '2 min'" if tiny.postgres else "strftime('%Y-%m-%dT%H:%M:%f', 'now', '2 minutes')"
    )
    assert tiny.one(f"SELECT expires_at < {soon} FROM job_leases")


def test_a_first_train_that_is_killed_serves_nothing_and_the_next_one_publishes(site):
    site.load(ratings())
    kill_amid_writing(site)
    assert site.sql("SELECT * FROM recommendations") == []
    assert "killed" in site.json("status", code=4)["last_failure"]["error"]
    site.refuses("refresh", code=4)
    site.refuses("rollback", 1, code=67)
    site.run(*TRAIN)
    assert site.column("SELECT status FROM runs ORDER BY run_id") == ["failed", "published"]
    assert stored_runs(site) == {2}


def test_runs_that_are_killed_night_after_night_do_not_pile_up(tiny):
    for _ in range(3):
        kill_amid_writing(tiny)
    assert stored_runs(tiny) == {1, 4}


def test_refresh_clears_away_a_killed_run_and_the_forgotten_user_in_it(tiny):
    with Fork(tiny, *TRAIN_ALL, holds=["stage Fitting lfm", AMID_WRITING]) as train:
        assert train.held()
        tiny.run("forget", USERS[0])
        assert train.go_on().held()
    tiny.sql("UPDATE job_leases SET expires_at = '2020-01-01T00:00:00.000Z'")
    tiny.run("refresh")
    assert tiny.one("SELECT status FROM runs WHERE run_id = 2") == "failed"
    assert stored_runs(tiny) == {1}
    assert tables_naming(tiny, USERS[0]) == {"forgotten_users"}


@postgres_only
@pytest.mark.parametrize(("command", "hold"), [(["refresh"], "copy"), (TRAIN, PUBLISHING)])
def test_a_job_frozen_with_locks_in_hand_stalls_others_only_for_its_lease(tiny, command, hold):
    while True:  # a slow machine can cost it the lease before it gets there
        rate(tiny, USERS[0], 1)
        frozen = Fork(tiny, *command, SHORT_LEASE, holds=[hold])
        if frozen.held():
            break
        wait_out_leases(tiny)
    with frozen:
        freeze(tiny, frozen)
        tiny.run("forget", USERS[0])
        tiny.run(*command)
        served = live_run(tiny)
        assert "lost its turn" in frozen.go_on().signal(signal.SIGCONT).fails(75)
    assert live_run(tiny) == served
    assert tables_naming(tiny, USERS[0]) == {"forgotten_users"}


@sqlite_only
def test_a_long_write_by_another_program_does_not_cost_train_its_turn(tiny):
    with Fork(tiny, *TRAIN, "--set=lease_seconds=4", holds=["stage Fitting lfm"]) as train:
        assert train.held()
        with closing(tiny.connect()) as writer:
            writer.execute("BEGIN IMMEDIATE")
            wait_out_leases(tiny)
        train.go_on().succeeds()
    assert live_run(tiny) == 2


@postgres_only
def test_forget_gives_way_to_a_load_of_the_same_user_and_then_erases_that_too(tiny):
    path = tiny.file("again.csv", ratings().assign(rating=1, timestamp=1_750_000_000))
    with Fork(tiny, "load", "--ratings", path, holds=["sql ANALYZE (SKIP_LOCKED) ratings"]) as load:
        assert load.held()
        with Fork(tiny, "forget", USERS[0]) as forget:
            wait_until(lambda: tiny.sql("SELECT 1 FROM pg_locks WHERE NOT granted"))
            time.sleep(1.1)  # past the one moment at which Postgres looks for a deadlock
            load.go_on().succeeds()
            forget.succeeds()
    assert tables_naming(tiny, USERS[0]) == {"forgotten_users"}


@postgres_only
def test_a_rating_that_slips_in_while_its_user_is_erased_is_erased_too(tiny):
    with Fork(tiny, "forget", USERS[0], holds=["sql DELETE FROM hidden_items"]) as forget:
        assert forget.held()
        rate(tiny, USERS[0], 999)
        forget.go_on().succeeds()
    tiny.run("refresh")
    assert tables_naming(tiny, USERS[0]) == {"forgotten_users"}


def test_a_lock_that_stays_ends_a_job_with_try_later(tiny):
    with closing(tiny.connect()) as other:
        other.execute(
            "BEGIN; LOCK job_leases IN SHARE MODE" if tiny.postgres else "BEGIN IMMEDIATE"
        )
        assert "Try later" in tiny.refuses("refresh", SHORT_LEASE, "--set=retry_seconds=0", code=75)
        assert tiny.json("status")["health"] == "ok"
