"""Writes everything that a run publishes, while it is still out of readers' sight."""

from collections.abc import Iterator

from recsys.compute.blocks import row_blocks
from recsys.db import results
from recsys.db.leases import Lease
from recsys.progress import stage
from recsys.publish.item_rows import item_rows, near_items
from recsys.publish.run_data import RunData
from recsys.publish.summary import Summary
from recsys.publish.user_rows import user_rows
from recsys.ranking.request import Request
from recsys.training.trained import Trained, to_bytes

ITEM_ROWS_AT_ONCE = 2048


def write_results(lease: Lease, run_id: int, trained: Trained, data: RunData) -> None:
    store, ratings = lease.store, data.ratings
    with stage("Storing the models"):
        results.write(lease, run_id, [list(results.model_rows(to_bytes(trained, store.settings)))])
    summary = Summary(trained, data)
    with stage("Writing users' lists", len(ratings.users)) as writing:

        def summed_up() -> Iterator[results.Rows]:
            for rows, history, lists in user_rows(trained, Request(ratings, data.exclusions)):
                summary.add(history, lists)
                writing.advance(len(history.users))
                yield rows

        results.write(lease, run_id, summed_up())
    with stage("Writing items' lists"):
        pairs = ratings.with_guests.pairs
        near, recall = near_items(trained, pairs.like_counts, ratings.catalogue, trained.blocked)
        tables = item_rows(trained, pairs, near, summary.shown, store.settings.topics)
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
