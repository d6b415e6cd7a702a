"""One job of a kind at a time, on any number of hosts. A lease is a row with an end."""

import logging
import os
import socket
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import sqlalchemy as sa

from recsys.db.store import Store
from recsys.errors import RecsysError, TryLater

log = logging.getLogger("recsys")


@dataclass(frozen=True)
class Lease:
    store: Store
    job: str
    holder: str

    def confirm(self, connection: sa.Connection) -> None:
        """Renew it, or fail. Every transaction that writes a job's results does this, so a job
        that was frozen past its lease can change nothing."""
        db, leases = self.store.db, self.store.tables.leases
        renewal = leases.update().values(expires_at=db.now(db.settings.lease_seconds))
        if not connection.execute(
            renewal.where(self._mine, leases.c.expires_at > db.now())
        ).rowcount:
            raise TryLater(
                f"This {self.job} stood still for over {db.settings.lease_seconds:g} s, and lost"
                " its turn. Run it again."
            )

    @property
    def _mine(self) -> sa.ColumnElement[bool]:
        leases = self.store.tables.leases
        return (leases.c.job == self.job) & (leases.c.holder == self.holder)

    def _refuse_if_taken(self, connection: sa.Connection) -> None:
        c = self.store.tables.leases.c
        taken = c.job == self.job, c.holder != self.holder, c.expires_at > self.store.db.now()
        if holder := connection.scalar(sa.select(c.holder).where(*taken)):
            raise TryLater(
                f"Another {self.job} is running ({holder.rpartition(' ')[0]}). Try later."
            )

    def _take(self, connection: sa.Connection) -> None:
        db, leases = self.store.db, self.store.tables.leases
        terms = {"holder": self.holder, "expires_at": db.now(db.settings.lease_seconds)}
        claim = db.upsert(leases).values(job=self.job, **terms)
        over = leases.c.expires_at <= db.now()
        connection.execute(
            claim.on_conflict_do_update(index_elements=["job"], set_=terms, where=over)
        )
        self._refuse_if_taken(connection)

    def _keep_alive(self, done: threading.Event) -> None:
        while not done.wait(self.store.db.settings.lease_seconds / 6):
            try:
                with self.store.db.writing() as connection:
                    self.confirm(connection)
            except RecsysError as error:  # the job meets the same fault at its next write
                log.debug("The lease was not renewed: %s", error)


@contextmanager
def leased(store: Store, job: str) -> Iterator[Lease]:
    holder = f"process {os.getpid()} on {socket.gethostname()} {uuid.uuid4().hex[:12]}"
    lease, done = Lease(store, job, holder), threading.Event()
    store.db.read(lease._refuse_if_taken)  # a read waits for no writer
    try:
        store.db.write(lease._take)
        threading.Thread(target=lease._keep_alive, args=[done], daemon=True).start()
        yield lease
    finally:
        done.set()
        with suppress(RecsysError), store.db.writing(hurry=True) as connection:  # else it runs out
            connection.execute(store.tables.leases.delete().where(lease._mine))
