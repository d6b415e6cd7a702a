"""Which events are a user's, and the deleting of old ones."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

import sqlalchemy as sa

from recsys.db.database import Database
from recsys.db.lookups import CENTURY
from recsys.db.verbs import Verbs

THUMBS = "like", "dislike"


def of_users_guests(db: Database, events: sa.Table, users: Sequence[Any]) -> sa.ColumnElement[bool]:
    """Whether a row is a guest's, in a session of one of the users."""
    own = events.alias("own").c
    sessions = sa.select(own.session_id).where(db.among(own.user_id, users))
    if not db.arrays:
        return events.c.user_id.is_(None) & events.c.session_id.in_(sessions)
    # As an array, so that Postgres searches the index however many guests it expects.
    listed = sa.func.array(sessions.distinct().scalar_subquery())
    return events.c.user_id.is_(None) & (events.c.session_id == sa.any_(listed))


def owner_of_session(events: sa.Table) -> sa.ColumnElement[Any]:
    """The user for whom a guest's row counts: the lowest of its session."""
    other = events.alias("other").c
    # By name, since a condition that is compiled alone has no query to correlate with.
    same = other.session_id == sa.literal_column(f"{events.name}.session_id")
    owner = sa.select(other.user_id).where(same, other.user_id.is_not(None)).order_by(other.user_id)
    return owner.limit(1).scalar_subquery()


def adopted_by(db: Database, events: sa.Table, users: Sequence[Any]) -> sa.ColumnElement[bool]:
    """Whether a row is a guest's and counts for one of the users."""
    return of_users_guests(db, events, users) & db.among(owner_of_session(events), users)


class Events(Verbs):
    def of_sessions(self, sessions: Sequence[str]) -> Sequence[Sequence[Any]]:
        """Rows of a session, a user or a guest who appears in it, and when they last did."""
        c = self.tables.events.c
        rows = sa.select(c.session_id, c.user_id, sa.func.max(c.happened_at))
        named = rows.where(self.db.among(c.session_id, sessions))
        return self.sql.execute(named.group_by(c.session_id, c.user_id)).all()

    def days_before_newest(self, days: int) -> datetime | None:
        """None if no event has a time. One in the future, as from a wrong clock, is not counted."""
        time, instant = self.tables.events.c.happened_at, self.db.instant
        now, longest = self.db.now(), self.db.now(-CENTURY)
        past = sa.select(time).where(instant(time).between(instant(longest), instant(now)))
        newest: datetime | None = self.sql.scalar(past.order_by(instant(time).desc()).limit(1))
        return newest and newest - timedelta(days)

    def delete_before(self, time: datetime, after: int | None, most: int) -> tuple[int, int | None]:
        """Deletes older events, but for thumbs and the mirror's rows. Returns their number.

        On SQLite it looks at only `most` rows `after` an id, and also returns the last one's id
        if more may follow.
        """
        events, instant, last = self.tables.events, self.db.instant, None
        c, limit = events.c, sa.literal(time if self.db.arrays else time.isoformat())
        within = [] if after is None else [c.event_id > after]
        if not self.db.arrays:
            edge = sa.select(c.event_id).where(*within).order_by(c.event_id).offset(most).limit(1)
            if (last := self.sql.scalar(edge)) is not None:
                within.append(c.event_id <= last)
        old = instant(c.happened_at) < instant(limit), c.kind.not_in(THUMBS), c.source.is_(None)
        return self.sql.execute(events.delete().where(*within, *old)).rowcount, last
