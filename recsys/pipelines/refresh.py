"""`refresh`, the frequent job: serves changed users and added items, from the live run's models."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from recsys.db import retention
from recsys.db.leases import Lease, leased
from recsys.db.store import Store, open_store
from recsys.db.transaction import Transaction
from recsys.errors import BadData, BadModel, BadSettings, NotAllowed, RecsysError, Unreachable
from recsys.progress import log_run
from recsys.publish.open_run import tidying
from recsys.settings import Settings

if TYPE_CHECKING:
    from recsys.models.contract import Model


@dataclass(frozen=True)
class Refreshed:
    run_id: int
    users: int


def refresh(settings: Settings, models: Mapping[str, "Model"] | None = None) -> Refreshed:
    """`models` name those of your own that the run holds, if the setting of that name does not."""
    if models:
        from recsys.training.classes import allow

        allow(models.values())
    with open_store(settings) as store:
        with leased(store, "refresh") as lease:
            fault = _mirror_changes(store) if settings.source else None
            run_id, behind = store.read(_live_run)
            done = _refresh_live_run(lease) if behind else Refreshed(run_id, 0)
        with tidying():
            retention.sweep_after_failure(store)
    if fault:
        raise fault
    return done


def _mirror_changes(store: Store) -> RecsysError | None:
    """Returns the source's fault, which must not keep waiting users from their lists."""
    from recsys.mirroring.watching import changed_sections

    try:
        if changed := changed_sections(store):
            from recsys.pipelines import mirror

            mirror.before_refresh(store, changed)
    except (BadData, BadSettings, NotAllowed, Unreachable) as fault:
        return fault
    return None


def _refresh_live_run(lease: Lease) -> Refreshed:
    # Most minutes have nothing to do, and should not pay for these.
    from recsys.compute.blocks import threads
    from recsys.publish.refreshing import refresh_changed
    from recsys.training.trained import from_bytes

    store = lease.store

    def read_models(tx: Transaction) -> tuple[int, bytes, frozenset[Any]]:
        run_id = tx.runs.live().run_id
        stored = tx.results.read_models(run_id)
        return run_id, stored, tx.erasure.tombstones()

    run_id, stored, forgotten = store.read(read_models)
    with threads(store.settings.threads), log_run(run_id):
        if not stored:
            raise BadModel(f"Run {run_id} has no stored models any more. Run `recsys train`.")
        trained = from_bytes(stored, store.settings)
        del stored
        return Refreshed(run_id, refresh_changed(lease, run_id, trained, forgotten))


def _live_run(tx: Transaction) -> tuple[int, bool]:
    """The live run's id, and whether anything has changed that it has not seen."""
    run = tx.runs.live()
    behind = tx.changes.count_waiting(run.batch_seen) > 0 or tx.arrivals.any_since(run.batch_seen)
    return run.run_id, behind or tx.blocking.has_news(run)
