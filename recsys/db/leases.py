"""One job of a kind at a time, on any number of hosts. A lease is a row with an end."""

import logging
import os
import socket
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import sqlalchemy as sa

from recsys.db.database import Disconnected, Locked, Result
from recsys.db.store import Store
from recsys.db.transaction import Transaction
from recsys.errors import RecsysError, TryLater

log = logging.getLogger("recsys")
# Without a type, so that a value goes back exactly as it came.
EXPIRY: sa.ColumnElement[Any] = sa.column("expires_at")
RETRY_SECONDS = 0.1


class Lease:
    def __init__(self, store: Store, job: str) -> None:
        self.store, self.job = store, job
        self.holder = f"process {os.getpid()} on {socket.gethostname()} {uuid.uuid4().hex[:12]}"
        self._seconds = store.settings.lease_seconds
        self._awake_at, self._was_frozen = time.time(), False
        self._committed: Any = None  # the latest expiry that is known to have been committed

    def write(self, work: Callable[[Transaction], Result]) -> Result:
        """As `Store.write`, but it commits only if the lease is still held."""

        def confirmed(tx: Transaction) -> Result:
            result = work(tx)
            self.confirm(tx)
            return result

        return self.store.write(confirmed)

    def confirm(self, tx: Transaction) -> None:
        """Renew it, or fail. Every transaction that writes a job's results ends with this.

        A job that was frozen past its lease can change nothing. One that was only kept from
        renewing, as by SQLite's one writer, goes on unless another has taken its place. An expiry
        that has moved back shows that a crash or a failover has lost some of the job's commits.
        """
        db, leases = self.store.db, self.store.tables.job_leases
        until = db.now(self._seconds)
        intact = sa.true() if self._committed is None else self._committed <= EXPIRY
        renewal = leases.update().where(self._mine, intact)
        renewal = renewal.values(expires_at=sa.case((until > EXPIRY, until), else_=EXPIRY))
        renewed = tx.sql.execute(renewal.where(db.now() < EXPIRY)).rowcount
        if not self._has_stood_still() and not renewed:
            renewed = tx.sql.execute(renewal).rowcount
        if not renewed:
            raise self._loss(tx.sql.scalar(sa.select(sa.exists().where(self._mine, ~intact))))
        expiry = tx.sql.scalar(sa.select(EXPIRY).where(self._mine))
        db.after_commit(tx.sql, lambda: self._remember(expiry))

    @property
    def _mine(self) -> sa.ColumnElement[bool]:
        leases = self.store.tables.job_leases
        return (leases.c.job == self.job) & (leases.c.holder == self.holder)

    def _remember(self, expiry: Any) -> None:
        self._committed = max(expiry, self._committed or expiry)

    def _has_stood_still(self) -> bool:
        """Whether the job ever froze. The monotonic clock would miss a machine's sleep."""
        now = time.time()
        if now - self._awake_at > self._seconds:
            self._was_frozen = True
        self._awake_at = now
        return self._was_frozen

    def _loss(self, commits_lost: bool | None) -> TryLater:
        if commits_lost:
            return TryLater(f"{self.store} lost what this {self.job} had committed. Run it again.")
        return TryLater(
            f"This {self.job} stood still or was cut off for over {self._seconds:g} s, and lost"
            " its turn. Run it again."
        )

    def _refuse_if_taken(self, tx: Transaction) -> None:
        c = self.store.tables.job_leases.c
        taken = c.job == self.job, c.holder != self.holder, c.expires_at > self.store.db.now()
        if holder := tx.sql.scalar(sa.select(c.holder).where(*taken)):
            raise TryLater(
                f"Another {self.job} is running ({holder.rpartition(' ')[0]}). Try later."
            )

    def _take(self, tx: Transaction) -> None:
        db, leases = self.store.db, self.store.tables.job_leases
        terms = {"holder": self.holder, "expires_at": db.now(self._seconds)}
        claim = db.upsert(leases).values(job=self.job, **terms)
        free = self._mine | (leases.c.expires_at <= db.now())
        claim = claim.on_conflict_do_update(index_elements=["job"], set_=terms, where=free)
        while not tx.sql.execute(claim.execution_options(preserve_rowcount=True)).rowcount:
            self._refuse_if_taken(tx)
        self._awake_at = time.time()

    def _keep_alive(self, done: threading.Event) -> None:
        pause = usual = self._seconds / 6
        while not done.wait(pause):
            self._has_stood_still()
            try:
                with self.store.writing(hurry=True) as tx:
                    self.confirm(tx)
                pause = usual
            except RecsysError as error:  # the job meets the same fault at its next write
                log.debug("The lease was not renewed: %s", error)
                pause = RETRY_SECONDS if isinstance(error, Locked | Disconnected) else usual

    def _give_back(self, tx: Transaction) -> None:
        tx.sql.execute(self.store.tables.job_leases.delete().where(self._mine))


@contextmanager
def leased(store: Store, job: str) -> Iterator[Lease]:
    """Holds the job's lease, and renews it. One that cannot be given back runs out."""
    lease, done = Lease(store, job), threading.Event()
    renewing = threading.Thread(target=lease._keep_alive, args=[done], daemon=True)
    store.read(lease._refuse_if_taken)  # a read waits for no writer
    try:
        store.write(lease._take)
        renewing.start()
        yield lease
    except BaseException:
        with suppress(RecsysError), store.writing(hurry=True) as tx:
            lease._give_back(tx)
        raise
    else:
        with suppress(RecsysError):
            store.write(lease._give_back)
    finally:
        done.set()
        if renewing.is_alive():
            renewing.join(1)
