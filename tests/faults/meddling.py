"""`forget`, `rollback` and new ratings, at random moments of a `train` and a `refresh`."""

import itertools
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial

from tests.faults.application import Application
from tests.faults.forks import Fork, moments_of
from tests.faults.tiny import NEWCOMER, TRAIN_ALL, USERS, live_run, rate, tables_naming

COMMANDS = TRAIN_ALL, ("refresh", "--threads=1")
RATERS = USERS[6:]  # the application watches the others


def meddling(site, rounds, random):
    lengths = []
    for command in COMMANDS:
        rate(site, USERS[-1], 1)
        lengths.append(len(moments_of(site, *command)))
    users = itertools.count(NEWCOMER + 100_000)
    with Application(site) as application:
        for _ in range(rounds):
            victim, newcomer, earlier = next(users), next(users), live_run(site)
            copy = "INSERT INTO ratings SELECT ?, item_id, rating, rated_at FROM ratings"
            site.sql(f"{copy} WHERE user_id = ?", victim, random.choice(USERS))
            site.run(*TRAIN_ALL)
            assert {"run_models", "run_similar_users"} <= tables_naming(site, victim)
            rate(site, victim, 2)
            deeds = [
                partial(moments_of, site, "forget", victim),
                partial(moments_of, site, "rollback", earlier),
                partial(_rate_best, site, [newcomer, *random.sample(RATERS, 3)]),
            ]
            _interleave(site, lengths, deeds, random)
            site.run("refresh")
            assert tables_naming(site, victim) == {"forgotten_users"}
            assert_current(site, [*RATERS, newcomer])
    return {"rounds": rounds, "reads": application.reads}


def _rate_best(site, users):
    for user in users:
        rate(site, user, [*site.list_of(user), 1][0])


def _interleave(site, lengths, deeds, random):
    """A deed may queue behind a job that is held within a transaction, so it gets a head start."""
    shares = [[] for _ in COMMANDS]
    for deed in random.sample(deeds, len(deeds)):
        random.choice(shares).append(deed)
    holds = [sorted(random.sample(range(n), len(s))) for n, s in zip(lengths, shares, strict=True)]

    def follow(command, holds, share):
        doing = []
        with Fork(site, *command, holds=holds) as job:
            for deed in share:
                job.held()
                doing.append(pool.submit(deed))
                wait(doing, 0.4)
                job.go_on()
            job.succeeds()
        return [deed.result() for deed in doing]

    with ThreadPoolExecutor(len(COMMANDS) + len(deeds)) as pool:
        list(pool.map(follow, COMMANDS, holds, shares))


def assert_current(site, users):
    """The lists as stored, which no view filters, know of everything that these users rated."""
    assert set(site.column("SELECT user_id FROM recommendations WHERE rank = 1")) >= set(users)
    stale = "SELECT user_id FROM model_recommendations JOIN ratings USING (user_id, item_id)"
    assert not set(site.column(stale)) & set(users)
