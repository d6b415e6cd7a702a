"""What commands read for people, through the same views as any application."""

import uuid
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa

from recsys.db.verbs import Verbs
from recsys.settings.section import IdType

if TYPE_CHECKING:
    import pyarrow as pa

Found = list[dict[str, Any]]
CENTURY = 100 * 365 * 86_400


def as_id(given: object, id_type: IdType) -> int | str | None:
    """A typed id as the schema holds it; None if no id of that type is spelled so."""
    text = str(given)
    with suppress(ValueError):
        if id_type == "text":
            return None if "\0" in text else text.encode().decode()
        if id_type == "uuid":
            return str(uuid.UUID(text))
        limit = 2**31 if id_type == "integer" else 2**63
        if str(int(text)) == text and -limit <= int(text) < limit:
            return int(text)
    return None


class Lookups(Verbs):
    def has_history(self, user: object) -> bool:
        """A rating or an event."""
        return self._holds("user_id", user, "ratings", "events")

    def likes_of(self, user: object, n: int) -> Found:
        """With what they have bought and kept. The newest first."""
        db, c = self.db, self.tx.view("recsys_likes").c
        time = db.instant(c.rated_at)
        real = time.between(db.instant(db.now(-CENTURY)), db.instant(db.now(CENTURY)))
        when = sa.case((real, c.rated_at)).label("rated_at")  # Python has no infinite time
        query = sa.select(c.item_id, self._title(c.item_id), c.rating, when)
        order = time.desc().nulls_last(), c.rating.desc(), c.item_id
        return self._all(query.where(c.user_id == user).order_by(*order).limit(n))

    def list_of(self, user: object, n: int) -> Found:
        c = self.tx.view("recommendations").c
        because = c.because_item_id, self._title(c.because_item_id, "because_title")
        query = sa.select(c.rank, c.item_id, self._title(c.item_id), c.score, c.reason, *because)
        return self._all(query.where(c.user_id == user, c.rank <= n).order_by(c.rank))

    def to_buy_again(self, user: object, n: int) -> Found:
        c = self.tx.view("buy_again").c
        query = sa.select(c.rank, c.item_id, self._title(c.item_id), c.score)
        return self._all(query.where(c.user_id == user, c.rank <= n).order_by(c.rank))

    def items_like(self, item: object, n: int) -> Found:
        c = self.tx.view("similar_items").c
        named = c.similar_item_id.label("item_id"), self._title(c.similar_item_id)
        query = sa.select(c.rank, *named, c.score, c.reason)
        return self._all(query.where(c.item_id == item, c.rank <= n).order_by(c.rank))

    def trained_items(self, item: object = None) -> Found:
        """The live run's items, or one of them, the most rated first."""
        c = self.tx.view("item_stats").c
        query = sa.select(c.item_id, self._title(c.item_id)).order_by(c.ratings.desc(), c.item_id)
        return self._all(query if item is None else query.where(c.item_id == item))

    def untrained_items(self) -> Found:
        """Those of the catalogue that the live run lacks."""
        items, trained = self.tables.items.c, self.tx.view("item_stats").c
        query = sa.select(items.item_id, items.title)
        return self._all(query.where(~sa.exists().where(trained.item_id == items.item_id)))

    def has_item(self, item: object) -> bool:
        return self._holds("item_id", item, "items", "ratings", "events")

    def vectors_of(self, side: str, model: str) -> "pa.Table | None":
        """`side` is "user" or "item"."""
        c = self.tx.view(f"{side}_vectors").c
        if not self.sql.scalar(sa.select(sa.exists().where(c.model == model))):
            return None
        owner = c[f"{side}_id"]
        query: Any = sa.select(owner, c.vector).where(c.model == model).order_by(owner)
        return self.db.bulk.read_vectors(self.sql, query)

    def models_with_vectors(self, side: str) -> list[str]:
        model = self.tx.view(f"{side}_vectors").c.model
        return sorted(self.sql.scalars(sa.select(model).distinct()))

    def _holds(self, column: str, value: object, *tables: str) -> bool:
        found = (sa.exists().where(table.c[column] == value) for table in self.tables.named(tables))
        return any(self.sql.scalar(sa.select(each)) for each in found)

    def _title(self, item_id: sa.ColumnElement[Any], label: str = "title") -> sa.Label[Any]:
        items = self.tables.items.c
        return sa.select(items.title).where(items.item_id == item_id).scalar_subquery().label(label)

    def _all(self, query: sa.Select[Any]) -> Found:
        return [row._asdict() for row in self.sql.execute(query)]
