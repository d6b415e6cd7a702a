"""Writes new lists into a run that already has its results."""

from collections.abc import Callable, Collection
from typing import Any

from recsys.db.blocking import BlockNews
from recsys.db.leases import Lease
from recsys.db.transaction import Transaction
from recsys.errors import TryLater


class Amender:
    def __init__(self, lease: Lease, run_id: int, news: BlockNews) -> None:
        self._lease, self.store, self.run_id = lease, lease.store, run_id
        self._noted = news.omitted
        self.omitted: set[Any] = set()  # the blocked items that its own lists have left out

    def write(self, work: Callable[[Transaction], None], blocked: Collection[Any]) -> None:
        """`blocked` are the items that the new lists leave out."""
        unnoted = set(blocked) - self._noted - self.omitted

        def amend(tx: Transaction) -> None:
            tx.state.lock()
            if not tx.runs.find(self.run_id).kept:
                self._lease.confirm(tx)  # a lost turn is the better explanation
                raise TryLater(
                    f"Run {self.run_id} was retired while it was being refreshed. Try later."
                )
            work(tx)
            tx.blocking.note_omitted(self.run_id, unnoted)

        self._lease.write(amend)
        self.omitted.update(blocked)
