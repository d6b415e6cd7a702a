"""A run while it is open: how it starts, how its end is recorded, and the tidying around it."""

import logging
import threading
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from contextvars import copy_context

from recsys.compute.cancellation import work_until
from recsys.db import retention
from recsys.db.leases import Lease
from recsys.db.store import Store
from recsys.errors import BadData, RecsysError, Rejected
from recsys.progress import Timings, log_run, stage, watching

log = logging.getLogger("recsys")
LONGEST_ERROR = 2000


@contextmanager
def open_run(lease: Lease, force: bool) -> Iterator[tuple[int, Timings]]:
    """Records how a run ends that is not published, and retires old runs after one that is."""
    store, timings = lease.store, Timings()
    # Before the run claims its batch, which then holds the users of these events.
    days = store.settings.events.keep_days
    if days and (deleted := retention.delete_old_events(store, days)):
        log.info("Events deleted by events.keep_days: %s.", f"{deleted:,}")
    # Chosen apart from the start itself, so that a repeated attempt opens no second run.
    run_id = store.read(lambda tx: tx.runs.next_id())

    with log_run(run_id):
        started = False
        try:
            lease.write(lambda tx: tx.runs.start(run_id, tx.changes.claim_batch(), force))
            started = True
            with watching(timings):
                yield run_id, timings
        except BaseException as error:
            signalled = not isinstance(error, Exception)
            if started or signalled:  # otherwise the id may be another job's by now
                _record(store, run_id, error, timings)
            if started and not signalled:  # after a signal, the next job tidies up
                _remove(store)
            raise
        with tidying():
            retention.retire(store)


@contextmanager
def removing_old_runs(store: Store) -> Iterator[None]:
    """Deletes their rows meanwhile, which is mostly a wait for the disk. The run that is open
    then reuses their space. No snapshot of its own may be open, or the space is not freed."""
    signalled = threading.Event()

    def remove() -> None:
        work_until(signalled)
        with suppress(CancelledError):
            _remove(store)

    removing = threading.Thread(target=copy_context().run, args=[remove], daemon=True)
    removing.start()
    try:
        try:
            yield
        except Exception:
            removing.join()
            raise
        with stage("Removing old runs"):
            removing.join()
    finally:
        signalled.set()


@contextmanager
def tidying() -> Iterator[None]:
    """A clean-up that fails is no failure of the job."""
    try:
        yield
    except RecsysError as error:
        log.info("Old runs are left for next time: %s", error)


def _remove(store: Store) -> None:
    with tidying():
        retention.delete_leftovers(store)


def _record(store: Store, run_id: int, error: BaseException, timings: Timings) -> None:
    status = "rejected" if isinstance(error, Rejected) else "failed"
    why = str(error) if isinstance(error, RecsysError | KeyboardInterrupt) else repr(error)
    if store.settings.source and isinstance(error, BadData) and '"' in why:
        # Dashboards show this, so it quotes no value of the application's.
        why = why.partition('"')[0] + "... `recsys load --dry-run` shows the rest."
    why = store.redact(why).replace("\0", " ").encode(errors="replace").decode()
    facts = {"error": why[:LONGEST_ERROR] or "Interrupted.", "stages": timings.seconds}
    with suppress(RecsysError), store.writing(hurry=True) as tx:
        tx.runs.end(run_id, status, **facts)
