"""A run while it is open: how it starts, how its end is recorded, and the tidying around it."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import sqlalchemy as sa

from recsys.db import changes, retention, runs
from recsys.db.leases import Lease
from recsys.db.store import Store
from recsys.errors import RecsysError, Rejected
from recsys.progress import Timings, log_run, stage, watching

log = logging.getLogger("recsys")
LONGEST_ERROR = 2000


@contextmanager
def open_run(lease: Lease, force: bool) -> Iterator[tuple[int, Timings]]:
    """Records how a run ends that is not published, and tidies up after any run."""
    store, timings = lease.store, Timings()
    # Chosen apart from the start itself, so that a repeated attempt opens no second run.
    run_id = store.db.read(lambda connection: runs.next_id(store, connection))

    def start(connection: sa.Connection) -> None:
        runs.start(store, connection, run_id, changes.claim_batch(store, connection), force)
        lease.confirm(connection)

    with log_run(run_id):
        started = False
        try:
            store.db.write(start)
            started = True
            if store.db.read(lambda connection: retention.leftovers(store, connection)):
                _tidy(store)  # or runs that are killed night after night would fill the disk
            with watching(timings):
                yield run_id, timings
        except BaseException as error:
            signalled = not isinstance(error, Exception)
            if started or signalled:  # otherwise the id may be another job's by now
                _record(store, run_id, error, timings)
            if started and not signalled:  # after a signal, the next job tidies up
                _tidy(store)
            raise
        _tidy(store)


@contextmanager
def tidying() -> Iterator[None]:
    """A clean-up that fails is no failure of the job."""
    try:
        yield
    except RecsysError as error:
        log.info("Old runs are left for next time: %s", error)


def _tidy(store: Store) -> None:
    with tidying(), stage("Removing old runs"):
        retention.clean_up(store)


def _record(store: Store, run_id: int, error: BaseException, timings: Timings) -> None:
    status = "rejected" if isinstance(error, Rejected) else "failed"
    why = str(error) if isinstance(error, RecsysError | KeyboardInterrupt) else repr(error)
    why = store.db.redact(why).replace("\0", " ").encode(errors="replace").decode()
    facts = {"error": why[:LONGEST_ERROR] or "Interrupted.", "stages": timings.seconds}
    with suppress(RecsysError), store.db.writing(hurry=True) as connection:
        runs.end(store, connection, run_id, status, **facts)
