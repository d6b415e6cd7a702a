"""Sums up a run's lists for dashboards, and counts how well the last run's lists did."""

from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from recsys.compute.arrays import Flags, Ints
from recsys.dashboard import figures
from recsys.dashboard.figures import TOP
from recsys.dataset.columns import ids_of
from recsys.dataset.interactions import Interactions, places_of
from recsys.db import results, runs
from recsys.db.leases import Lease
from recsys.db.transaction import Transaction
from recsys.models.reasons import REASONS
from recsys.progress import stage
from recsys.publish.run_data import RunData
from recsys.ranking.lists import Lists
from recsys.search.shortlist import NO_ITEM
from recsys.training.trained import Trained

# Reading stored lists back is what costs time, so these figures take at most so many users.
USERS_COMPARED = 2000
USERS_SCORED = 10_000


class Summary:
    def __init__(self, trained: Trained, data: RunData) -> None:
        self._trained, self._ratings = trained, data.ratings.pairs
        self._kinds = list(figures.kinds_of(data.ratings))
        self._counted = data.ratings.with_guests.pairs
        self.shown = np.zeros(len(data.ratings.items), np.int32)  # in how many lists each item is
        self._reasons = np.zeros(len(REASONS), np.int64)
        self._compared = _sample(np.arange(len(data.ratings.users), dtype=np.int32), USERS_COMPARED)
        self._tops: list[Ints] = []
        self._users_added = 0

    def add(self, history: Interactions, lists: Lists) -> None:
        """Takes every block of users, in order."""
        listed = lists.items != NO_ITEM
        np.add.at(self.shown, lists.items[listed], np.int32(1))
        self._reasons += np.bincount(lists.reasons[listed], minlength=len(REASONS))
        rows = self._compared - self._users_added
        self._tops.append(lists.items[rows[(rows >= 0) & (rows < len(history.users))], :TOP])
        self._users_added += len(history.users)

    def write(self, lease: Lease, run_id: int) -> None:
        """Store the figures. Call it while the last run is still live."""
        store, ratings = lease.store, self._ratings
        with stage("Summing up for dashboards"):
            change, outcome = store.read(lambda tx: (self._change(tx), self._outcome(tx, run_id)))
            new = pd.Index(
                store.read(lambda tx: tx.summaries.new_items(run_id)), ratings.items.dtype
            )
            summary = {
                "newest_rating": int(ratings.times[ratings.starts[1:] - 1].max(initial=0)) or None,
                "entries": int(self.shown.sum()),
                "items_recommended": int(np.count_nonzero(self.shown)),
                **figures.new_reach(places_of(ratings.items, new), self.shown, self._tops),
                **change,
            }
            mixes = figures.mixes(self.shown, self._reasons, self._counted, ratings.catalogue)
            rows = [asdict(mix) for mix in (*mixes, *self._kinds)]  # the write may be repeated
            lease.write(lambda tx: tx.summaries.write(run_id, summary, rows, outcome))
            if self._trained.blocked.any():
                blocked = pa.table({"item_id": ids_of(ratings.items[self._trained.blocked])})
                results.write(lease, run_id, [[("run_blocked_items", blocked)]])

    def _change(self, tx: Transaction) -> dict[str, Any]:
        """How much the lists differ from the live run's."""
        if tx.state.live_run_id() is None or not self._tops:
            return {}
        live = tx.runs.live()
        before, listed = self._tops_of(tx, live, self._compared)
        changed = figures.changed(np.vstack(self._tops)[listed], before[listed])
        return {"compared_run_id": live.run_id, "changed": changed}

    def _outcome(self, tx: Transaction, run_id: int) -> dict[str, Any] | None:
        """Scores the run published last, even if it was rolled back, so each is scored once."""
        last_id = tx.runs.last_success()
        moment = tx.summaries.newest_rating(last_id)
        if moment is None or not (last := tx.runs.find(last_id)).kept:
            return None
        active = figures.active_since(self._ratings, moment)
        users = _sample(active, USERS_SCORED)
        tops, listed = self._tops_of(tx, last, users)
        history, n = self._ratings.log.rows(users[listed]), min(TOP, last.settings["top_n"])
        depth = n + int(history.sizes.max(initial=0))
        popular = pd.Index(tx.summaries.popular_then(last_id, depth), history.items.dtype)
        counts = figures.outcome(
            history, moment, tops[listed, :n], popular, last.settings["repeats"]
        )
        sampled = len(users) < len(active)
        return {"run_id": last_id, "scored_by_run_id": run_id, "sampled": sampled, **counts}

    def _tops_of(self, tx: Transaction, run: runs.Record, rows: Ints) -> tuple[Ints, Flags]:
        users = self._ratings.users[rows]
        stored = tx.summaries.first_published(run, users.tolist(), TOP)
        return figures.as_positions(stored, users, self._ratings.items)


def _sample(rows: Ints, most: int) -> Ints:
    """At most so many of the rows, in their order."""
    if len(rows) <= most:
        return rows
    return np.sort(np.random.default_rng(0).choice(rows, most, replace=False))
