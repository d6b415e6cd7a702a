"""The vectors that `content.encoder` gave items' texts, kept so that none is encoded twice."""

from collections.abc import Collection, Mapping

import sqlalchemy as sa

from recsys.db.verbs import Verbs


class Encodings(Verbs):
    def read(self) -> dict[int, bytes]:
        c = self.tables.item_encodings.c
        return dict(self.db.fetch(self.sql, sa.select(c.digest, c.vector)).fetchall())

    def add(self, encodings: Mapping[int, bytes]) -> None:
        self.delete(encodings)  # an earlier attempt may have committed
        if rows := [{"digest": digest, "vector": data} for digest, data in encodings.items()]:
            self.sql.execute(self.tables.item_encodings.insert(), rows)

    def delete(self, digests: Collection[int]) -> None:
        table = self.tables.item_encodings
        if digests:
            self.sql.execute(table.delete().where(self.db.among(table.c.digest, list(digests))))
