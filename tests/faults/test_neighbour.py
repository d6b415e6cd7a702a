"""What the job asks of the database and the host that it shares with an application."""

import json
import logging
import os
import re
import subprocess
import uuid
import warnings
from functools import partial
from pathlib import Path

import psycopg
import pytest
from sqlalchemy import make_url
from threadpoolctl import threadpool_info

from recsys import Lfm, errors
from recsys.compute.blocks import thread_count
from tests.faults.application import Application
from tests.faults.forks import Fork, stages_of
from tests.faults.tiny import (
    NEWCOMER,
    TRAIN,
    TRAIN_ALL,
    USERS,
    live_run,
    rate,
    ratings,
    stored_runs,
    table_names,
    tables_naming,
    wait_until,
)
from tests.scratch_postgres import programs, scratch_pgbouncer
from tests.sites import Site, postgres_only, sqlite_only

pytest_plugins = ["tests.faults.fixtures"]

JSON = "--set=log_format=json"
PASSWORD = "hunter2%/secret"


def another(site, **parts):
    return Site(make_url(site.url).set(**parts).render_as_string(False), site.folder)


def as_new_role(site, *grants):
    """It may connect, and do what `grants` say, in which {} stands for its name."""
    name, database = f"role_{uuid.uuid4().hex[:8]}", make_url(site.url).database
    site.sql(f"CREATE ROLE {name} LOGIN")
    site.sql(f"REVOKE TEMPORARY ON DATABASE {database} FROM PUBLIC")
    site.sql("REVOKE ALL ON SCHEMA public FROM PUBLIC")
    for grant in grants:
        site.sql(grant.format(name))
    return another(site, username=name, password=PASSWORD)


def every_job(site, through):
    """Returns all that they logged."""
    path = site.file("ratings.csv", ratings())
    log = [
        through.run(*job).output for job in (["migrate"], ["load", "--ratings", path], TRAIN_ALL)
    ]
    rate(site, NEWCOMER, 1)
    jobs = TRAIN, TRAIN, TRAIN, ["rollback"], ["forget", USERS[0]], ["load", "--ratings", path]
    log += [through.run(*job).output for job in jobs]
    rate(site, NEWCOMER + 1, 1)
    log += [through.run(job).output for job in ("refresh", "status", "runs")]
    assert (live_run(site), stored_runs(site)) == (3, {1, 2, 3, 4})
    assert site.list_of(NEWCOMER + 1)
    assert tables_naming(site, USERS[0]) == {"forgotten_users"}
    return "".join(log)


@postgres_only
def test_every_job_works_through_pgbouncer_as_a_role_that_owns_only_its_schema(site, server):
    owner = as_new_role(site, "CREATE SCHEMA recsys AUTHORIZATION {}")
    with scratch_pgbouncer(server, make_url(owner.url).username) as port:
        pooled = another(owner, port=port)
        log = every_job(site, pooled)
        with psycopg.connect(pooled.url, autocommit=True) as application:
            changed = (
                "SELECT name FROM pg_settings WHERE source = 'session' AND name !~ '^transaction_'"
            )
            left = {name for _ in range(4) for (name,) in application.execute(changed)}
    assert left <= {"application_name", "client_encoding"}  # PgBouncer keeps these for each client
    stored = [site.sql(f"SELECT * FROM {table}") for table in table_names(site)]
    assert "hunter2" not in log + str(stored)


@postgres_only
def test_a_role_that_may_only_insert_ratings_can_and_refresh_hears_of_it(tiny):
    grants = "GRANT USAGE ON SCHEMA recsys TO {}", "GRANT INSERT ON ratings TO {}"
    application = as_new_role(tiny, *grants)
    application.sql("INSERT INTO ratings VALUES (?, 1, 5, now())", NEWCOMER)
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        application.sql("SELECT * FROM change_queue")
    tiny.run("refresh")
    assert tiny.list_of(NEWCOMER)


@postgres_only
def test_a_missing_grant_is_named(tiny):
    assert "permission denied for schema recsys" in as_new_role(tiny).refuses("status", code=77)
    assert "permission denied" in as_new_role(tiny).refuses("migrate", "--set=db_schema=b", code=77)
    reading = (
        "GRANT USAGE ON SCHEMA recsys TO {}",
        "GRANT SELECT ON ALL TABLES IN SCHEMA recsys TO {}",
    )
    monitor = as_new_role(tiny, *reading)
    monitor.run("status")
    assert "permission denied for table job_leases. Grant it" in monitor.refuses(*TRAIN, code=77)
    writing = "GRANT ALL ON ALL TABLES IN SCHEMA recsys TO {}", "REVOKE INSERT ON run_lists FROM {}"
    as_new_role(tiny, *reading, *writing).refuses(*TRAIN, code=77)
    assert "permission denied for table run_lists" in tiny.refuses("status", code=7)


@postgres_only
def test_a_dump_restores_to_a_working_database(tiny, server):
    tiny.run(*TRAIN)
    tiny.run("forget", USERS[0])
    rate(tiny, NEWCOMER, 1)
    dump = tiny.folder / "recsys.dump"
    dumping = ["--schema=recsys", "--format=custom", f"--file={dump}", tiny.url]
    subprocess.run([programs() / "pg_dump", *dumping], check=True)
    with server.database() as url:
        restoring = ["--no-owner", "--exit-on-error", f"--dbname={url}", dump]
        subprocess.run([programs() / "pg_restore", *restoring], check=True)
        restored = Site(url, tiny.folder)
        assert restored.list_of(USERS[1]) == tiny.list_of(USERS[1]) != []
        rate(restored, NEWCOMER + 1, 1)
        restored.run("rollback")
        assert restored.json("refresh") == {"run_id": 1, "users": 2}
        restored.load(ratings())
        restored.run(*TRAIN)
        assert len(restored.sql("SELECT * FROM recommend(?, 5)", NEWCOMER)) == 5
        assert tables_naming(restored, USERS[0]) == {"forgotten_users"}


def test_no_transaction_stays_open_in_any_stage_of_training(tiny):
    def is_quiet():
        if not tiny.postgres:  # which no reader and no writer would let it do
            return tiny.sql("PRAGMA wal_checkpoint(TRUNCATE)")[0][0] == 0
        others = "datname = current_catalog AND application_name ~ 'recsys'"
        return not tiny.one(f"SELECT count(xact_start) FROM pg_stat_activity WHERE {others}")

    stages, long_lease = stages_of(tiny, *TRAIN_ALL), "--set=lease_seconds=3600"
    assert {"stage Fitting lfm", "stage Fitting user2vec"} <= set(stages)
    with Fork(tiny, *TRAIN_ALL, long_lease, holds=stages) as train:
        for stage in stages:
            assert train.held() == stage
            wait_until(is_quiet, 5)  # the removal of old runs may still be at work
            train.go_on()
        train.succeeds()


def test_a_reader_looping_during_train_sees_whole_lists_of_one_run(tiny):
    with Application(tiny) as application:
        for _ in range(2):
            holds = ["copy" if tiny.postgres else "stage Writing users", "stage Writing items"]
            holds += ["sql UPDATE recsys_state SET live_run_id", "commit", "sql SELECT"]
            with Fork(tiny, *TRAIN_ALL, holds=holds) as train:
                for _ in holds:
                    assert train.held()
                    application.reads_again()
                    train.go_on()
                train.succeeds()
    first, second, third = application.answers.values()
    assert [row[1:] for row in first] != [row[1:] for row in third] and second


@sqlite_only
@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="It limits cores as Linux does.")
def test_threads_follow_the_cores_allowed_and_the_flag_only_lowers_them(tiny):
    cores = sorted(os.sched_getaffinity(0))[:2]
    model = "--models=tests.faults.test_neighbour:CountsThreads"
    for allowed, flag, wanted in (
        (cores[:1], 64, 1),
        (cores, 1, 1),
        (cores, 64, min(len(cores), thread_count())),
    ):
        limit = partial(os.sched_setaffinity, 0, allowed)
        with Fork(tiny, "train", model, f"--threads={flag}", prepare=limit) as train:
            assert train.code == 1
            assert f"RuntimeError: {wanted} threads, and 1 in BLAS" in train.output


class CountsThreads:
    def fit(self, ratings, start=None):
        blas = max(pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas")
        raise RuntimeError(f"{thread_count()} threads, and {blas} in BLAS")


@sqlite_only
def test_under_cron_with_no_writable_home_success_prints_nothing(site):
    """In fresh interpreters, since some libraries speak or make folders as they are imported."""
    home = site.file("home", "Nothing can be made under a file, not even by root.")
    bare = {"HOME": str(home), "PATH": "/usr/bin:/bin"}
    path = site.file("ratings.csv", ratings())
    for command in (["load", "--ratings", path], TRAIN_ALL):
        job = site.spawn(*command, "--quiet", env=bare, stdin=subprocess.DEVNULL)
        assert (*job.communicate(), job.returncode) == ("", "", 0)


def test_every_other_job_is_silent_under_quiet_too(tiny):
    tiny.run(*TRAIN)
    rate(tiny, NEWCOMER, 1)
    for command in (["migrate"], ["rollback"], ["refresh"], ["forget", 1], ["status"], ["runs"]):
        with Fork(tiny, *command) as job:
            assert job.succeeds().output == ""


class Warns(Lfm):
    def fit(self, ratings, start=None):
        warnings.warn("Soon to be removed.", FutureWarning, stacklevel=1)
        logging.getLogger("library").error("Ignored.")
        return super().fit(ratings, start)


@sqlite_only
def test_a_librarys_warnings_are_log_lines_with_the_time_and_the_run(tiny):
    train = *TRAIN, "--models=tests.faults.test_neighbour:Warns"
    with Fork(tiny, *train) as job:
        assert job.succeeds().output == ""
    time = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ"
    assert re.search(f"^{time} run 3: Soon to be removed.$", tiny.run(*train).stderr, re.M)
    lines = [json.loads(line) for line in tiny.run(*train, JSON).stderr.splitlines()]
    said = next(line for line in lines if line["level"] == "warning")
    assert re.fullmatch(time, said["time"])
    assert (said["run_id"], said["message"]) == (4, "Soon to be removed.")


class Leaks:
    def fit(self, ratings, start=None):
        raise ValueError(f"Cannot log in with {PASSWORD}\0")


@postgres_only
def test_a_failed_run_leaves_the_last_one_live_and_records_why_without_the_password(tiny):
    before, site = tiny.list_of(USERS[0]), another(tiny, password=PASSWORD)
    site.run(*TRAIN, "--models=tests.faults.test_neighbour:Leaks", JSON, code=1)
    assert (live_run(tiny), tiny.list_of(USERS[0])) == (1, before)
    error = tiny.one("SELECT error FROM runs WHERE status = 'failed'")
    assert error.startswith("ValueError('Cannot log in with ***")


def test_the_docs_list_every_exit_code_and_no_other():
    page = (Path(__file__).parents[2] / "docs/operations.md").read_text()
    cells = re.findall(r"^\| ([\d, ]+) \|", page, re.M)
    kinds = {kind.exit_code for kind in vars(errors).values() if hasattr(kind, "exit_code")}
    assert set(map(int, ",".join(cells).split(","))) == kinds | {0, 2, 129, 130, 143}
