"""An application that reads lists and writes ratings all the time, and checks what it sees."""

import itertools
import threading
import time
from contextlib import closing, contextmanager

import psycopg

from tests.faults.tiny import NEWCOMER, TOP_N, USERS, rate, wait_until

STEADY, RESTLESS = USERS[:3], USERS[3:6]
LISTS = f"""
    SELECT (SELECT run_id FROM runs WHERE is_live), user_id, rank, item_id, score
    FROM recommendations WHERE user_id IN {(*STEADY, *RESTLESS)} ORDER BY user_id, rank
"""


class Application:
    """Steady users rate nothing, so a run has one answer for them: a second would be a mix."""

    def __init__(self, site, writes=True):
        self.site, self.reads, self.answers = site, 0, {}
        self.written = set(site.sql("SELECT user_id, item_id FROM ratings"))
        self.faults, self.done = [], threading.Event()
        self.outages = 0  # odd while the server is meant to be down
        self.threads = [
            threading.Thread(target=self._keep, args=[work], daemon=True)
            for work in [self._read] + [self._write] * writes
        ]
        self.steps = itertools.count()

    def __enter__(self):
        for thread in self.threads:
            thread.start()
        return self

    def __exit__(self, kind, *_):
        if kind is None:
            self.reads_again()
        self.done.set()
        for thread in self.threads:
            thread.join()
        if kind is None:
            assert not self.faults, self.faults[:3]
            lost = self.written - set(self.site.sql("SELECT user_id, item_id FROM ratings"))
            assert not lost, f"Lost ratings: {lost}"

    def reads_again(self):
        before = self.reads
        wait_until(lambda: self.faults or self.reads > before + 1)

    @contextmanager
    def outage(self):
        self.outages += 1
        yield
        self.outages += 1

    def _keep(self, work):
        while not self.done.is_set():
            outages = self.outages
            try:
                work()
            except Exception as error:
                excused = outages % 2 or outages != self.outages
                if not (excused and isinstance(error, psycopg.OperationalError)):
                    self.faults.append(repr(error))
                time.sleep(0.05)

    def _read(self):
        with closing(self.site.connect()) as connection:
            while not self.done.wait(0.01):
                self._check(connection.execute(LISTS).fetchall())
                self.reads += 1

    def _check(self, rows):
        for user in (*STEADY, *RESTLESS):
            own = [row[2:] for row in rows if row[1] == user]
            assert [rank for rank, _, _ in own] == [*range(1, TOP_N + 1)], f"A gap: {own}"
            assert len({item for _, item, _ in own}) == TOP_N, f"A repeat: {own}"
            assert all(a[2] >= b[2] for a, b in itertools.pairwise(own)), f"Out of order: {own}"
        steady = [row for row in rows if row[1] in STEADY]
        assert self.answers.setdefault(rows[0][0], steady) == steady, f"A mix in run {rows[0][0]}"

    def _write(self):
        step = next(self.steps)
        pair = NEWCOMER + step // 100, 1 + step % 100
        rate(self.site, *pair)
        self.written.add(pair)
        rate(self.site, RESTLESS[step % 3], 1, 1 + step % 5)
        self.done.wait(0.2)
