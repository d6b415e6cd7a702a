"""What each run sums up for dashboards. It is small, and outlives the run's lists."""

from typing import Any

import sqlalchemy as sa
from sqlalchemy.types import TypeEngine

from recsys.db.schema.columns import key, required


def declare(metadata: sa.MetaData, item: TypeEngine[Any]) -> None:
    sa.Table(
        "run_summaries",
        metadata,
        key("run_id", sa.Integer),
        sa.Column("newest_rating", sa.BigInteger),  # epoch seconds; null without times
        required("entries", sa.BigInteger),
        required("items_recommended", sa.Integer),
        sa.Column("compared_run_id", sa.Integer),
        sa.Column("changed", sa.Double),
    )
    sa.Table(
        "run_mixes",
        metadata,
        key("facet", sa.Text),
        key("run_id", sa.Integer),
        key("name", sa.Text),
        sa.Column("items", sa.Integer),
        required("entries", sa.BigInteger),
        sa.Column("likes", sa.BigInteger),
    )
    sa.Table(
        "run_outcomes",
        metadata,
        key("run_id", sa.Integer),
        required("scored_by_run_id", sa.Integer),
        required("sampled", sa.Boolean),
        required("users", sa.Integer),
        required("likes", sa.Integer),
        required("hits", sa.Integer),
        required("popular_hits", sa.Integer),
    )
    # What a run's popular list left out. Kept only until the next run has scored that list.
    sa.Table("run_blocked_items", metadata, key("run_id", sa.Integer), key("item_id", item))
