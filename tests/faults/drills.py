"""Faults at moments that chance picks. Tests run a few rounds, and benchmarks/faults.py many.

Each drill takes a site that `tiny.fill` has filled, asserts its promises, and returns its figures.
"""

import itertools
import signal
import time
import uuid
from collections import Counter
from contextlib import ExitStack, closing

import pandas as pd

from tests.faults.application import Application
from tests.faults.forks import START, Fork, moments_of
from tests.faults.proxy import Proxy
from tests.faults.tiny import (
    NEWCOMER,
    SHORT_LEASE,
    TRAIN,
    USERS,
    live_run,
    rate,
    wait_out_leases,
    wait_until,
)
from tests.sites import Site

JOBS = ("load", "train", "refresh", "rollback", "migrate", "first load")
ROWS_IN_A_FILE = 50
PUBLISHING = "sql UPDATE recsys_state SET live_run_id"


class Errand:
    """One job with work to do. A first load and a migration get an empty place of their own."""

    _loaded_users = itertools.count(NEWCOMER + 1000)

    def __init__(self, site, job):
        self.site, self.job, self.arguments = site, job, (job, "--threads=1")
        self.ratings = "ratings"
        if job in ("migrate", "first load"):
            name = f"empty_{uuid.uuid4().hex[:8]}"
            self.arguments += (f"--set=db_schema={name}",)
            if site.postgres:
                self.ratings = f"{name}.ratings"
            else:
                self.site = Site(f"sqlite:///{site.folder}/{name}.db", site.folder)
        if job.endswith("load"):
            self.user = next(self._loaded_users)
            rows = {"userId": self.user, "movieId": range(1, ROWS_IN_A_FILE + 1), "rating": 5}
            path = site.file("more.csv", pd.DataFrame(rows))
            self.arguments = ("load", "--ratings", path, *self.arguments[1:])
        elif job == "train":
            self.arguments = TRAIN
            rate(site, USERS[-1], 1)
        elif job == "refresh":
            rate(site, USERS[-1], 1)
        elif job == "rollback":
            others = "SELECT run_id FROM runs WHERE is_kept AND NOT is_live"
            if not site.sql(others):
                site.run(*TRAIN)
            self.arguments = (job, site.column(others)[0])

    def start(self, *flags, **options):
        return Fork(self.site, *self.arguments, *flags, **options)

    def rehearse(self):
        return moments_of(self.site, *self.arguments)

    def loaded(self):
        return self.site.one(f"SELECT count(*) FROM {self.ratings} WHERE user_id = ?", self.user)

    def succeeds_next_time(self):
        if self.job == "load":
            assert self.loaded() in (0, ROWS_IN_A_FILE)
        if self.job in ("train", "refresh"):
            wait_out_leases(self.site)
        self.site.run(*self.arguments)
        if self.job.endswith("load"):
            assert self.loaded() == ROWS_IN_A_FILE


def kills(site, rounds, random):
    """`kill -9` up to 5 ms after a random moment. Only one that finds the job at work counts."""
    lengths = {job: len(Errand(site, job).rehearse()) for job in JOBS}
    landed = Counter()
    with Application(site) as application:
        while landed.total() < rounds:
            errand = Errand(site, JOBS[landed.total() % len(JOBS)])
            with errand.start(SHORT_LEASE, holds=[random.randrange(lengths[errand.job])]) as job:
                if job.held() and random.random() < 0.7:
                    job.go_on()
                    time.sleep(random.uniform(0, 0.005))
                landed[errand.job] += job.signal(signal.SIGKILL).code == -signal.SIGKILL
            application.reads_again()
            errand.succeeds_next_time()
    return {"kills": dict(landed), "reads": application.reads, "runs": len(application.answers)}


def outages(site, server, rounds, random):
    """At each stage and commit of each job, or `rounds` of them, for each kind of outage.

    Only a load may fail, and then with one clear line.
    """
    spots = [
        (job, holds, moment)
        for job in JOBS
        for holds, moment in _holds(Errand(site, job).rehearse())
    ]
    commits = [spot for spot in spots if spot[2] == "commit"]
    plan = {"cut": spots, "answer lost": commits, "crash": spots}
    counts = Counter()
    with Application(site) as application, Proxy(site.url) as proxy:
        for fault, places in plan.items():
            for name, holds, _ in random.sample(places, min(rounds or len(places), len(places))):
                errand = Errand(site, name)
                with errand.start(holds=holds, url=proxy.url) as job:
                    while (reached := job.held()) and len(holds) > 1:
                        holds = holds[1:]
                        job.go_on()
                    if fault == "crash":
                        with application.outage():
                            server.crash()
                            job.go_on()
                            server.start()
                    elif fault == "cut":
                        proxy.cut()
                        job.go_on()
                    else:
                        proxy.lose_next_answer_to_commit = bool(reached)
                        job.go_on()
                    if name.endswith("load") and job.code:
                        job.fails(69)
                        counts["loads to repeat"] += 1
                    else:
                        job.succeeds()
                counts[fault] += bool(reached)
                errand.succeeds_next_time()
    assert set(site.column("SELECT status FROM runs")) == {"published"}
    return {**counts, "reads": application.reads}


def _holds(moments):
    """For each stage and each commit, the holds that lead to it."""
    for number, moment in enumerate(moments):
        if moment == "commit" or moment.startswith("stage"):
            yield [moment] * moments[: number + 1].count(moment), moment


def crowds(site, rounds, size=10):
    """While one `train` or `refresh` is at work, all that started with it leave with 75."""
    for _ in range(rounds):
        for name in ("train", "refresh"):
            errand, runs = Errand(site, name), site.one("SELECT count(*) FROM runs")
            with ExitStack() as stack:
                jobs = [
                    stack.enter_context(errand.start(holds=[START, "stage"])) for _ in range(size)
                ]
                assert all(job.held() for job in jobs)
                (winner,) = [job for job in [job.go_on() for job in jobs] if job.held()]
                for job in set(jobs) - {winner}:
                    assert f"Another {name} is running" in job.fails(75)
                winner.go_on().succeeds()
            assert site.one("SELECT count(*) FROM runs") == runs + (name == "train")
    return {"crowds": 2 * rounds, "jobs": 2 * rounds * size}


def freeze(site, job):
    """Past a `SHORT_LEASE`. Not within a write to SQLite, which nobody could take from it."""
    with closing(site.connect()) as connection:
        connection.execute("BEGIN" if site.postgres else "BEGIN IMMEDIATE")
        job.signal(signal.SIGSTOP)
        time.sleep(1.2)
    wait_out_leases(site)
    if site.postgres:  # the server ends a transaction that was about to publish
        idle = (
            "state = 'idle in transaction' AND query LIKE 'UPDATE %' AND datname = current_catalog"
        )
        wait_until(lambda: not site.sql(f"SELECT 1 FROM pg_stat_activity WHERE {idle}"))


def freezes(site, rounds, random):
    """A `train` stands still past its lease. Every other time, another runs meanwhile."""
    moments = moments_of(site, *TRAIN)
    first = next(n for n, moment in enumerate(moments) if moment.startswith("stage"))
    last = next(n for n, moment in enumerate(moments) if moment.startswith(PUBLISHING))
    spots = [m for m in moments[first : last + 1] if site.postgres or m.startswith("stage")]
    spots = [m for m in dict.fromkeys(spots) if m not in moments[:first] and "Refresh" not in m]
    frozen = 0
    with Application(site) as application:
        while frozen < rounds:
            with Fork(site, *TRAIN, SHORT_LEASE, holds=[random.choice(spots)]) as job:
                if not job.held():
                    continue
                run_id = site.one("SELECT max(run_id) FROM runs")
                if run_id == live_run(site):  # a moment that only came after publishing
                    job.go_on().ends_within(60)
                    wait_out_leases(site)
                    continue
                freeze(site, job)
                if frozen % 2 == 0:
                    site.run(*TRAIN)
                served = live_run(site)
                assert "lost its turn" in job.go_on().signal(signal.SIGCONT).fails(75)
            assert live_run(site) == served != run_id
            assert site.one("SELECT status FROM runs WHERE run_id = ?", run_id) == "failed"
            frozen += 1
    return {"freezes": frozen, "reads": application.reads}
