"""Reads what users write: ratings, the catalogue, and what may not be shown."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa

from recsys.db.tables import INPUTS
from recsys.db.verbs import Verbs

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa


@dataclass(frozen=True)
class Histories:
    ratings: "pa.Table"
    # user_id (null for a guest), item_id, kind (a place in KINDS), happened_at, session (a number
    # for its id) and quantity, in the order of insertion.
    events: "pa.Table"
    hidden: "pd.DataFrame"
    blocked: list[Any]
    forgotten: frozenset[Any]  # the tombstones at that moment; these users are left out


class Inputs(Verbs):
    def ratings(self) -> "pa.Table":
        """All of them, with ids dictionary-encoded.

        Other connections share the work. So it must be the first read of a reading transaction,
        and must come before a writing one changes the ratings. Only a reading one sees a single
        snapshot.
        """
        return self.db.bulk.read_ratings(self.sql, self.tables.ratings)

    def histories(self, users: Sequence[Any] | None = None) -> Histories:
        """What some users, or all, have rated, done and hidden. It must be the first read.

        The events of some users include the guests' rows of their sessions.
        """
        ratings, events = self.db.bulk.read_histories(self.sql, self.tables, users)
        forgotten = self.tx.erasure.tombstones()
        ratings, events = without_users(ratings, forgotten), without_users(events, forgotten)
        hidden = self.tx.view("recsys_hidden").select()
        if users is not None:
            hidden = hidden.where(self.db.among(hidden.selected_columns.user_id, users))
        return Histories(ratings, events, self._frame(hidden), self.blocked(), forgotten)

    def catalogue(self, ids: Sequence[Any] | None = None) -> tuple["pd.DataFrame", "pd.DataFrame"]:
        """All items or some, and their categories, as `Catalogue.of` takes them."""
        from recsys.dataset.catalogue import DESCRIPTION_READ

        item, pair = self.tables.items.c, self.tables.item_categories.c
        items = sa.select(
            *item["item_id", "title", "year", "brand", "price", "group_id", "added_at"],
            sa.func.substr(item.description, 1, DESCRIPTION_READ).label("description"),
        )
        categories = sa.select(pair.item_id, pair.category)
        if ids is not None:
            items = items.where(self.db.among(item.item_id, ids))
            categories = categories.where(self.db.among(pair.item_id, ids))
        return self._frame(items), self._frame(categories)

    def item_count(self) -> int:
        return self.sql.execute(
            sa.select(sa.func.count()).select_from(self.tables.items)
        ).scalar_one()

    def added(self) -> "pd.DataFrame":
        """Each item's id and `added_at`."""
        return self._frame(sa.select(*self.tables.items.c["item_id", "added_at"]))

    def by_kinship(self, ids: Sequence[Any]) -> list[Any]:
        """Those that the catalogue holds, with items of one category, brand and group together."""
        item, pair = self.tables.items.c, self.tables.item_categories.c
        ends = (sa.select(end(pair.category)) for end in (sa.func.min, sa.func.max))
        order = [end.where(pair.item_id == item.item_id).scalar_subquery() for end in ends]
        held = sa.select(item.item_id).where(self.db.among(item.item_id, ids))
        return list(self.sql.scalars(held.order_by(*order, *item["brand", "group_id", "item_id"])))

    def rating_counts(self) -> Counter[float | None]:
        rating = self.tables.ratings.c.rating
        counts = self.sql.execute(sa.select(rating, sa.func.count()).group_by(rating))
        return Counter({row[0]: row[1] for row in counts})

    def item_ids(self, table: str) -> list[Any]:
        """The distinct ones of "ratings" or "items"."""
        return list(self.sql.scalars(sa.select(self.tables[table].c.item_id).distinct()))

    def blocked(self) -> list[Any]:
        return sorted(self.sql.scalars(sa.select(self.tables.blocked_items.c.item_id)))

    def analyse(self, changed_much: bool = True) -> None:
        """Give the planner new statistics, unless it gets them itself as small changes add up."""
        if changed_much or not self.db.renews_statistics:
            self.db.analyse(self.sql, self.tables.named(INPUTS))

    def joins_without_cast(self, column: str, theirs: str) -> bool:
        """Whether our "user_id" or "item_id" joins an application's column of that id type."""
        ours = self.tx.id_types[column]
        return not self.db.arrays or ours == theirs or {ours, theirs} == {"integer", "bigint"}

    def _frame(self, query: sa.Select[Any]) -> "pd.DataFrame":
        import pandas as pd

        result = self.sql.execute(query)
        return pd.DataFrame(list(map(tuple, result)), columns=list(result.keys()))


def digest(blocked: list[Any]) -> str:
    return hashlib.sha256(repr(blocked).encode()).hexdigest()


def without_users(rows: "pa.Table", users: frozenset[object]) -> "pa.Table":
    """Drops the users' rows, the guests' rows of their sessions, and from the dictionaries every
    id that no row then has."""
    import pyarrow as pa
    import pyarrow.compute as pc

    from recsys.dataset.coded import Coded

    if not users or not pc.any(theirs := pc.is_in(rows["user_id"], pa.array(users))).as_py():
        return rows
    if "session" in rows.column_names:
        shared = pc.is_in(rows["session"], pc.unique(rows["session"].filter(theirs)))
        theirs = pc.or_(theirs, pc.and_(shared, rows["user_id"].is_null()))
    others = rows.filter(pc.invert(theirs))
    for at, column in enumerate(others.columns):
        if pa.types.is_dictionary(column.type) and len(column):
            others = others.set_column(at, others.field(at), Coded.of(column).sorted().as_column())
    return others
