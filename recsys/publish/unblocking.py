"""Brings unblocked items back into the lists that left them out, and fills items' short lists.

Only making a list again tells whether it would hold a returned item, and making all of them after
each restock would cost a good part of a `train`. So lists are tried in blocks, the likeliest first,
until a whole block has no place for any such item. Only those that take one are written.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.compute.arrays import Flags, Ints, unit
from recsys.compute.blocks import row_blocks
from recsys.dataset.catalogue import Catalogue
from recsys.dataset.columns import ids_of
from recsys.db import results
from recsys.db.blocking import BlockNews
from recsys.db.transaction import Transaction
from recsys.publish.amending import Amender
from recsys.publish.item_rows import category_rows, near_items, similar_rows
from recsys.training.trained import SPARE, Trained

LISTS_AT_ONCE = 2048
MOST_COMPARED = 256  # returned items. With more, every block has takers, whatever the order.


def while_taken(candidates: Any, offer: Callable[[Any], int]) -> int:
    """`offer` gets a block of candidates, and says how many took an item. Returns their total."""
    total = 0
    for block in row_blocks(len(candidates), LISTS_AT_ONCE):
        if not (takers := offer(candidates[block])):
            break
        total += takers
    return total


def holds_any(lists: Ints, wanted: Flags) -> Flags:
    """A list may also hold new items, which come after all that `wanted` has a flag for."""
    return np.asarray(np.isin(lists, np.flatnonzero(wanted)).any(axis=1))


def nearest_first(trained: Trained, returned: Flags) -> Ints:
    """All items, by their cosine with the nearest returned one. None, if none has returned."""
    if not returned.any() or (vectors := trained.blend.main_vectors) is None:
        return np.arange(len(returned) * returned.any(), dtype=np.int32)
    directions = unit(vectors)
    cosines = directions @ directions[returned][:MOST_COMPARED].T
    return np.argsort(-cosines.max(axis=1), kind="stable").astype(np.int32)


def renew_item_lists(
    amender: Amender, trained: Trained, news: BlockNews, returned: Flags, nearest: Ints
) -> None:
    """The similar items and the categories' lists that are short, or would hold a returned item."""
    items, run_id, ids = trained.items, amender.run_id, ids_of(trained.items)
    tables, counts = amender.store.read(
        lambda tx: (tx.inputs.catalogue(items.tolist()), tx.blocking.likes(run_id))
    )
    catalogue, blocked = Catalogue.of(items, *tables), items.isin(news.blocked)
    likes = np.array([counts[item] for item in items], np.int32)

    def replace(table: str, key: str, owners: pa.Array, rows: pa.Table) -> int:
        own = rows.filter(pc.is_in(rows[key], owners))
        batches = results.pack(amender.store, run_id, [(table, own)])

        def write(tx: Transaction) -> None:
            tx.results.delete(run_id, table, key, owners.to_pylist())
            tx.results.add(batches)

        if len(owners):
            amender.write(write, news.blocked)
        return len(owners)

    def renew_similar(owners: Ints, only_takers: bool = True) -> int:
        near, _ = near_items(trained, likes, catalogue, blocked, owners)
        taking = holds_any(near.items[:, : trained.similar_n], returned) | (not only_takers)
        rows = similar_rows(ids.take(owners), near, ids)
        return replace("run_similar_items", "item_id", ids.take(owners[taking]), rows)

    short = np.flatnonzero(items.isin(news.short_items)).astype(np.int32)
    for block in row_blocks(len(short), LISTS_AT_ONCE):
        renew_similar(short[block], only_takers=False)
    while_taken(nearest, renew_similar)

    rows = category_rows(trained, catalogue, blocked)
    taking = rows["category"].filter(pc.is_in(rows["item_id"], ids.filter(returned)))
    due = pa.array({*taking.to_pylist(), *news.short_categories}, pa.string())
    if replace("run_category_lists", "category", due, rows):  # from the placed items too
        names, n = due.to_pylist(), trained.top_n + SPARE
        amender.write(lambda tx: tx.placements.fill_categories(run_id, names, n), news.blocked)
