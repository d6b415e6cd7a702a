"""What the mirror keeps, to know which rows it brought and how far it has read."""

from typing import Any

import sqlalchemy as sa
from sqlalchemy.types import TypeEngine

from recsys.db.schema.columns import key, required


def declare(metadata: sa.MetaData, user: TypeEngine[Any], item: TypeEngine[Any]) -> None:
    sa.Table(
        "mirror_sources",
        metadata,
        key("name", sa.Text),
        required("row_count", sa.BigInteger),
        sa.Column("newest_column", sa.Text),
        sa.Column("newest", sa.Text),  # as JSON, since SQLite tells 5 from "5"
    )
    # recsys/mirror/fingerprints.py says what the entries are.
    sa.Table(
        "mirror_ledger",
        metadata,
        required("user_id", user),
        required("entries", sa.LargeBinary),
        sa.Index("mirror_ledger_user", "user_id"),
    )
    sa.Table("mirror_item_codes", metadata, key("item_id", item), required("code", sa.Integer))
    # Triggers append each pair that another writer changes, which ends the mirror's claim to it.
    sa.Table("mirror_disowned", metadata, required("user_id", user), required("item_id", item))
    sa.Table(
        "mirror_catalogue",
        metadata,
        key("table_name", sa.Text),
        key("item_id", item),
        key("category", sa.Text),  # empty outside item_categories
    )
