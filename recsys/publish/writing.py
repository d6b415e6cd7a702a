"""Writes everything that a run publishes, while it is still out of readers' sight."""

from collections.abc import Iterator

from recsys.compute.blocks import row_blocks
from recsys.db import results
from recsys.db.leases import Lease
from recsys.models import packing
from recsys.pipelines.run.serving import SPARE, Serving
from recsys.progress import stage
from recsys.publish.item_rows import item_rows, main_vectors
from recsys.publish.run_data import Inputs
from recsys.publish.summary import Summary
from recsys.ranking.similar_items import similar_items

ITEM_ROWS_AT_ONCE = 2048


def write_results(lease: Lease, run_id: int, serving: Serving, data: Inputs) -> None:
    store, ratings = lease.store, data.ratings
    with stage("Storing the models"):
        results.write(lease, run_id, [list(results.model_rows(packing.pack(serving)))])
    summary = Summary(serving, data)
    with stage("Writing users' lists", len(ratings.users)) as writing:

        def user_rows() -> Iterator[results.Rows]:
            for rows, history, lists in serving.rows_for(serving.nightly, ratings, data.exclusions):
                summary.add(history, lists)
                writing.advance(len(history.users))
                yield rows

        results.write(lease, run_id, user_rows())
    with stage("Writing items' lists"):
        blend, topics = serving.nightly, store.settings.topics
        near, recall = similar_items(
            main_vectors(blend), ratings.like_counts, data.catalogue, blend.popular.index,
            serving.blocked, serving.similar_n + SPARE,
        )  # fmt: skip
        tables = item_rows(serving, ratings, data.catalogue, near, summary.shown, topics)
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
