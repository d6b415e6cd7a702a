"""Encodes a run's new texts, and keeps them in the database for the next."""

from recsys.content.encoder import Encodings, encoder_of, with_encodings
from recsys.dataset.interactions import Interactions
from recsys.db.leases import Lease
from recsys.db.transaction import Transaction


def encoded(lease: Lease, ratings: Interactions) -> Interactions:
    """Each block is committed, so a first run that is killed does not start over."""
    store = lease.store
    if not encoder_of(store.settings):
        return ratings
    stored = store.read(lambda tx: tx.encodings.read())
    old = set(stored)

    def keep(new: Encodings, needed: set[int]) -> None:
        def write(tx: Transaction) -> None:
            tx.encodings.delete(old - needed)
            tx.encodings.add(new)

        lease.write(write)
        old.intersection_update(needed)

    return with_encodings(ratings, store.settings, stored, keep)
