"""Everything that a run trains on, from one snapshot of the database."""

import logging
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from recsys.dataset.assembling import assemble
from recsys.dataset.interactions import Interactions
from recsys.db import inputs
from recsys.db.state import Settled
from recsys.db.store import Store
from recsys.db.transaction import Transaction
from recsys.errors import BadData
from recsys.pipelines.intake.settling import NO_RATINGS, settle_stored_scale
from recsys.progress import stage
from recsys.ranking.request import Exclusions

log = logging.getLogger("recsys")


@dataclass(frozen=True)
class RunData:
    ratings: Interactions
    exclusions: Exclusions
    settled: Settled
    forgotten: frozenset[Any]
    blocked_digest: str


def read_run_data(store: Store) -> RunData:
    def read(tx: Transaction) -> Any:
        histories = tx.inputs.histories()
        return histories, tx.inputs.catalogue(), tx.state.scale()

    settings = store.settings
    with stage("Reading the data"):
        histories, (described, categories), before = store.read(read)
        if not len(histories.ratings) and not len(histories.events):
            raise BadData(
                f"The tables ratings and events in {store} are empty. Run `recsys load` first."
            )
        settled = settle_stored_scale(histories.ratings["rating"], settings, before)
        ratings = assemble(
            histories.ratings, histories.events, settled.scale or NO_RATINGS, described, categories
        )
    if settled.scale != before.scale:
        log.info("From now on, %s.", settled.scale)
    found = RunData(
        ratings,
        Exclusions.of(ratings.items, histories.blocked, histories.hidden, settings.repeats),
        settled,
        histories.forgotten,
        inputs.digest(histories.blocked),
    )
    del histories
    pa.default_memory_pool().release_unused()  # NumPy cannot reuse what Arrow has freed
    return found
