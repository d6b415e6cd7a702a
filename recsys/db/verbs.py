"""What every group of a transaction's verbs works with."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from recsys.db.transaction import Transaction


class Verbs:
    def __init__(self, tx: "Transaction") -> None:
        self.tx, self.db, self.tables, self.sql = tx, tx.db, tx.tables, tx.sql
