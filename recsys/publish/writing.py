"""Writes everything that a run publishes, while it is still out of readers' sight."""

from collections.abc import Iterator
from itertools import chain

from recsys.compute.blocks import row_blocks
from recsys.dataset.columns import ids_of
from recsys.db import results
from recsys.db.leases import Lease
from recsys.progress import stage
from recsys.publish.item_rows import item_rows, near_items
from recsys.publish.link_rows import link_rows
from recsys.publish.new_item_rows import first_seen, offered_rows
from recsys.publish.profile_rows import item_profile_rows
from recsys.publish.run_data import RunData
from recsys.publish.summary import Summary
from recsys.publish.user_rows import user_rows
from recsys.ranking.new_items import NewItems, lately_active
from recsys.ranking.new_places import offer_among
from recsys.ranking.request import Request
from recsys.sessions.learning import FittedLinks
from recsys.training.trained import SPARE, Trained, to_bytes

ITEM_ROWS_AT_ONCE = 2048
AUDIENCE = 20_000  # the users who were active last; `refresh` offers them the items that are added


def write_results(
    lease: Lease, run_id: int, trained: Trained, links: FittedLinks | None, data: RunData
) -> None:
    store, ratings = lease.store, data.ratings
    with stage("Storing the models"):
        results.write(lease, run_id, [list(results.model_rows(to_bytes(trained, store.settings)))])
    seen = store.read(lambda tx: first_seen(tx, ratings.items))
    new, request = NewItems.of_run(trained.blend, ratings, seen), Request(ratings, data.exclusions)
    audience = ratings.users[lately_active(ratings, AUDIENCE)]
    offer = offer_among(trained.blend, new, request)
    if new:
        results.write(lease, run_id, [[offered_rows(new)]])
    summary = Summary(trained, data)
    with stage("Writing users' lists", len(ratings.users)) as writing:

        def summed_up() -> Iterator[results.Rows]:
            for rows, history, lists in user_rows(trained, request, offer, audience):
                summary.add(history, lists)
                writing.advance(len(history.users))
                yield rows

        results.write(lease, run_id, summed_up())
    with stage("Writing items' lists"):
        pairs = ratings.with_guests.pairs
        near, recall = near_items(trained, pairs.like_counts, ratings.catalogue, trained.blocked)
        tables = item_rows(trained, pairs, near, summary.shown, store.settings.topics)
        tables = chain(tables, item_profile_rows(trained, ratings.catalogue))
        if links:
            ids, n = ids_of(ratings.items), trained.similar_n + SPARE
            tables = chain(tables, link_rows(links, ids, trained.blocked, n, trained.blend.groups))
        blocks = (
            [(name, table[block])]
            for name, table in tables
            for block in row_blocks(len(table), ITEM_ROWS_AT_ONCE)
        )
        results.write(lease, run_id, blocks)
    summary.write(lease, run_id)
    facts = {"blocked_seen": data.blocked_digest, "search_recall": recall}
    lease.write(lambda tx: tx.runs.note(run_id, (), **facts))
    store.write(lambda tx: tx.results.analyse())
