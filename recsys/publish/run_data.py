"""Everything that a run trains on, from one snapshot of the database."""

import logging
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from recsys.dataset.assembling import assemble
from recsys.dataset.catalogue import seconds_of
from recsys.dataset.grouping import Positions
from recsys.dataset.interactions import Interactions
from recsys.db import inputs
from recsys.db.state import Settled
from recsys.db.store import Store
from recsys.db.transaction import Transaction
from recsys.errors import BadData
from recsys.models.registry import built_in
from recsys.pipelines.intake.settling import NO_RATINGS, settle_stored_scale
from recsys.progress import stage
from recsys.publish.new_item_rows import first_seen
from recsys.ranking.new_items import latest
from recsys.ranking.request import Exclusions
from recsys.training.choosing import Chosen

log = logging.getLogger("recsys")
MOST_UNTOUCHED = 20_000  # items that the models hold although nobody has touched them


@dataclass(frozen=True)
class RunData:
    ratings: Interactions
    exclusions: Exclusions
    settled: Settled
    forgotten: frozenset[Any]
    blocked_digest: str
    unplaced: list[Any]  # the catalogue's items that `ratings` has no column for


def read_run_data(store: Store, chosen: Chosen) -> RunData:
    """A model of the user's own gets the whole catalogue, since it may know any item."""
    whole_catalogue = any(each.name not in built_in() for each in chosen.values())

    def read(tx: Transaction) -> Any:
        histories = tx.inputs.histories()
        kept, unplaced = (None, []) if whole_catalogue else _divided(tx, histories)
        return histories, tx.inputs.catalogue(kept), unplaced, tx.state.scale()

    settings = store.settings
    with stage("Reading the data"):
        histories, (described, categories), unplaced, before = store.read(read)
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
        unplaced,
    )
    del histories
    pa.default_memory_pool().release_unused()  # NumPy cannot reuse what Arrow has freed
    return found


def _divided(tx: Transaction, histories: inputs.Histories) -> tuple[list[Any] | None, list[Any]]:
    """The catalogue's items that the models hold, or None for all; and the others.

    Of the untouched they hold the latest, which may be new, and a random sample.
    """
    if tx.inputs.item_count() <= MOST_UNTOUCHED:
        return None, []
    listed = tx.inputs.added().sort_values("item_id")
    ids, untouched = pd.Index(listed["item_id"]), np.ones(len(listed), bool)
    for rows in filter(len, (histories.ratings, histories.events)):
        untouched &= ~ids.isin(Positions.of(rows["item_id"].chunks, None).ids)
    if untouched.sum() <= MOST_UNTOUCHED:
        return None, []
    added, seen = seconds_of(listed["added_at"]), first_seen(tx, ids)
    turns = np.random.default_rng(0).random(len(ids))
    turns[latest(np.where(added > 0, added, seen) * untouched)] = -1
    others = np.flatnonzero(untouched)
    others = others[np.argsort(turns[others], kind="stable")[MOST_UNTOUCHED:]]
    return ids.delete(others).tolist(), ids[others].tolist()
