"""What every group of a transaction's verbs works with."""

from typing import TYPE_CHECKING, Any

import sqlalchemy as sa

if TYPE_CHECKING:
    from recsys.db.transaction import Transaction


class Verbs:
    def __init__(self, tx: "Transaction") -> None:
        self.tx, self.db, self.tables, self.sql = tx, tx.db, tx.tables, tx.sql

    def _plain(self, ids: sa.ColumnElement[Any]) -> sa.ColumnElement[Any]:
        """As the driver should hand them over: a uuid as text."""
        if not isinstance(getattr(ids.type, "item_type", ids.type), sa.Uuid):
            return ids
        return ids.cast(sa.ARRAY(sa.Text) if isinstance(ids.type, sa.ARRAY) else sa.Text)
