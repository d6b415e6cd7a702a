"""What commands read for people, through the same views as any application."""

import uuid
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa

from recsys.db.schema.columns import VECTOR
from recsys.db.store import Store
from recsys.settings.section import IdType

if TYPE_CHECKING:
    import pyarrow as pa

Found = list[dict[str, Any]]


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


def _view(store: Store, name: str, *columns: str) -> sa.TableClause:
    user, item = store.tables.ratings.c.user_id.type, store.tables.ratings.c.item_id.type
    kinds = {"user_id": user, "vector": VECTOR, "rated_at": store.tables.ratings.c.rated_at.type}
    return sa.table(
        name, *(sa.column(c, item if c.endswith("item_id") else kinds.get(c)) for c in columns)
    )


def _title(store: Store, item_id: sa.ColumnElement[Any], label: str = "title") -> sa.Label[Any]:
    items = store.tables.items.c
    return sa.select(items.title).where(items.item_id == item_id).scalar_subquery().label(label)


def _all(connection: sa.Connection, query: sa.Select[Any]) -> Found:
    return [row._asdict() for row in connection.execute(query)]


def has_ratings(store: Store, connection: sa.Connection, user: object) -> bool:
    ratings = store.tables.ratings.c
    return bool(connection.scalar(sa.select(sa.exists().where(ratings.user_id == user))))


def likes_of(store: Store, connection: sa.Connection, user: object, n: int) -> Found:
    """The newest first."""
    c = _view(store, "likes", "user_id", "item_id", "rating", "rated_at").c
    db, century = store.db, 100 * 365 * 86_400
    real = db.instant(c.rated_at).between(db.instant(db.now(-century)), db.instant(db.now(century)))
    when = sa.case((real, c.rated_at)).label("rated_at")  # Python has no infinite time
    query = sa.select(c.item_id, _title(store, c.item_id), c.rating, when)
    order = store.db.instant(c.rated_at).desc().nulls_last(), c.rating.desc(), c.item_id
    return _all(connection, query.where(c.user_id == user).order_by(*order).limit(n))


def list_of(store: Store, connection: sa.Connection, user: object, n: int) -> Found:
    columns = "user_id", "rank", "item_id", "score", "reason", "because_item_id"
    c = _view(store, "recommendations", *columns).c
    titles = _title(store, c.item_id), _title(store, c.because_item_id, "because_title")
    query = sa.select(c.rank, c.item_id, titles[0], c.score, c.reason, c.because_item_id, titles[1])
    return _all(connection, query.where(c.user_id == user, c.rank <= n).order_by(c.rank))


def items_like(store: Store, connection: sa.Connection, item: object, n: int) -> Found:
    c = _view(store, "similar_items", "item_id", "rank", "similar_item_id", "score", "reason").c
    named = c.similar_item_id.label("item_id"), _title(store, c.similar_item_id)
    query = sa.select(c.rank, *named, c.score, c.reason)
    return _all(connection, query.where(c.item_id == item, c.rank <= n).order_by(c.rank))


def trained_items(store: Store, connection: sa.Connection, item: object = None) -> Found:
    """The live run's items, or one of them, the most rated first."""
    c = _view(store, "item_stats", "item_id", "ratings").c
    query = sa.select(c.item_id, _title(store, c.item_id)).order_by(c.ratings.desc(), c.item_id)
    return _all(connection, query if item is None else query.where(c.item_id == item))


def vectors_of(store: Store, connection: sa.Connection, side: str, model: str) -> "pa.Table | None":
    """`side` is "user" or "item"."""
    c = _view(store, f"{side}_vectors", "model", f"{side}_id", "vector").c
    if not connection.scalar(sa.select(sa.exists().where(c.model == model))):
        return None
    query: Any = sa.select(c[1], c.vector).where(c.model == model).order_by(c[1])
    return store.bulk.read_vectors(connection, query)


def models_with_vectors(store: Store, connection: sa.Connection, side: str) -> list[str]:
    c = _view(store, f"{side}_vectors", "model").c
    return sorted(connection.scalars(sa.select(c.model).distinct()))
