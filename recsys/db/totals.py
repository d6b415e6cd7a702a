"""Each user's likes, purchases and revenue, before and since a time."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

import sqlalchemy as sa

from recsys.db.events import owner_of_session
from recsys.db.verbs import Verbs

Expression = sa.ColumnElement[Any]


class Totals(Verbs):
    def around(
        self, start: datetime, like_threshold: float, recent: timedelta | None
    ) -> Sequence[Sequence[Any]]:
        """Rows of a user, a period, likes, purchases and revenue. A user and period may repeat.

        The periods are "since" and "undated", and with `recent` also "recent" and "earlier".
        """
        edges = {"since": start} | ({"recent": start - recent} if recent else {})

        def by_period(rows: sa.Select[Any], time: Expression) -> sa.Subquery:
            later = ((self._not_before(time, edge), name) for name, edge in edges.items())
            period = sa.case((time.is_(None), "undated"), *later, else_="earlier")
            if not recent:
                rows = rows.where(time.is_(None) | self._not_before(time, start))
            return rows.add_columns(period.label("period")).subquery()

        ratings, events = self.tables.ratings.c, self.tables.events.c
        liked = ratings.rating.is_(None) | (ratings.rating >= sa.cast(like_threshold, sa.REAL))
        likes = by_period(sa.select(ratings.user_id).where(liked), ratings.rated_at).c
        none = sa.literal_column("0", sa.Integer)
        of_ratings = sa.select(*likes, sa.func.count(), none, none).group_by(*likes)

        owner = sa.func.coalesce(events.user_id, owner_of_session(self.tables.events))
        deeds = sa.select(owner.label("user_id"), *events["item_id", "kind", "quantity", "value"])
        deeds = deeds.where(events.kind.in_(["like", "purchase", "return"]))
        of_events = _of_events(by_period(deeds, events.happened_at))
        return [*self.sql.execute(of_ratings), *self.sql.execute(of_events)]

    def _not_before(self, time: Expression, edge: datetime) -> sa.ColumnElement[bool]:
        if self.db.arrays:
            return time >= edge
        # Comparing text is quick, and rules out most rows whatever their time zone.
        near = time >= (edge - timedelta(1)).date().isoformat()
        return near & (self.db.instant(time) >= self.db.instant(sa.literal(edge.isoformat())))


def _of_events(deeds: sa.Subquery) -> sa.Select[Any]:
    """A return takes back only what was bought of that item in the same period. Without a value,
    it takes back the price that was paid."""
    c = deeds.c

    def total(kind: str, amount: Any = 1, *conditions: Expression) -> Expression:
        return sa.func.sum(sa.case((sa.and_(c.kind == kind, *conditions), amount), else_=0))

    quantity, value = sa.func.coalesce(c.quantity, 1), sa.func.coalesce(c.value, 0)
    returned = total("return", quantity, c.value.is_(None))
    share = sa.func.coalesce(returned / sa.func.nullif(total("purchase", quantity), 0), 0)
    pairs = sa.select(
        c.user_id,
        c.period,
        total("like").label("likes"),
        (total("purchase") - total("return")).label("purchases"),
        (total("purchase", value) * (1 - share) - total("return", value)).label("revenue"),
    )
    kept = pairs.where(c.user_id.is_not(None)).group_by(c.user_id, c.item_id, c.period).subquery()
    user, period, *amounts = kept.c
    sums = (sa.func.sum(sa.case((amount > 0, amount), else_=0)) for amount in amounts)
    return sa.select(user, period, *(sa.cast(s, sa.Double) for s in sums)).group_by(user, period)
