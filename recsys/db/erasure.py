"""Removes users from everywhere, and keeps them out."""

import logging
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from typing import Any

import sqlalchemy as sa

from recsys.db.events import of_users_guests
from recsys.db.tables import ABOUT_USERS, USER_RESULTS
from recsys.db.verbs import Verbs
from recsys.errors import RecsysError

log = logging.getLogger("recsys")
Scrub = Callable[[bytes, Collection[Any]], bytes | None]  # stored models less the users, if in them


class Erasure(Verbs):
    def forget(self, users: Sequence[Any], scrub: Scrub) -> Counter[str]:
        """Returns the number of rows erased from each table of `ABOUT_USERS`."""
        self.tx.state.lock()  # as every job does before it commits users' rows
        tombstone = self.db.upsert(self.tables.forgotten_users).values(forgotten_at=self.db.now())
        self.sql.execute(tombstone.on_conflict_do_nothing(), [{"user_id": u} for u in users])
        erased = self.erase_inputs(users)
        kept = {run.run_id for run in self.tx.runs.kept()}
        for run_id in kept | {run_id for run_id, _ in self.tx.results.leftovers()}:
            self._erase_results(run_id, list(users), scrub)
        return erased

    def remove_tombstones(self, users: Sequence[Any]) -> int:
        """Also queues the users, since a run in training may still hold what was erased."""
        self.sql.execute(self.tables.change_queue.insert(), [{"user_id": user} for user in users])
        return self._delete(self.tables.forgotten_users, users)

    def tombstones(self) -> frozenset[Any]:
        return frozenset(self.sql.scalars(sa.select(self.tables.forgotten_users.c.user_id)))

    def erase_inputs(self, users: Collection[Any]) -> Counter[str]:
        """Delete and count the users' inputs, and the guests' events of their sessions.

        It ends on a pass that clears the queue and then finds nothing else. So a row that an
        application commits meanwhile is either erased, or still queued for the next job to erase.
        """
        erased, events = Counter[str](), self.tables.events
        guests = events.delete().where(of_users_guests(self.db, events, list(users)))
        while True:
            self._delete(self.tables.change_queue, users)
            counts = Counter(events=self.sql.execute(guests).rowcount)
            counts.update({name: self._delete(self.tables[name], users) for name in ABOUT_USERS})
            if not counts.total():
                return erased
            erased += counts

    def honour_tombstones(self, run_id: int, known: frozenset[Any], scrub: Scrub) -> None:
        """Lock the state, and erase from a run whoever was forgotten since a job read `known`."""
        self.tx.state.lock()
        if late := self.tombstones() - known:
            self._erase_results(run_id, list(late), scrub)

    def _delete(self, table: sa.Table, users: Collection[Any], *where: Any) -> int:
        theirs = self.db.among(table.c.user_id, list(users))
        return self.sql.execute(table.delete().where(*where, theirs)).rowcount

    def _erase_results(self, run_id: int, users: list[Any], scrub: Scrub) -> None:
        for table in self.tables.named(USER_RESULTS):
            self._delete(table, users, table.c.run_id == run_id)
        self._erase_neighbours(run_id, users)
        if (models := self._models_without(run_id, users, scrub)) is not None:
            self.tx.results.rewrite_models(run_id, models)

    def _erase_neighbours(self, run_id: int, ids: list[Any]) -> None:
        similar, among = self.tables.run_similar_users, self.db.among
        neighbours, of_run = similar.c.similar_user_id, similar.c.run_id == run_id
        if not self.db.arrays:
            self.sql.execute(similar.delete().where(of_run, among(neighbours, ids)))
            return
        # A null keeps the other ids in line with their scores.
        each = sa.func.unnest(neighbours).table_valued(
            sa.column("id", similar.c.user_id.type), with_ordinality="place"
        )
        entry = each.render_derived().c
        blanked = sa.select(sa.case((among(entry.id, ids), None), else_=entry.id))
        in_order = sa.func.array(blanked.order_by(entry.place).scalar_subquery())
        blanking = similar.update().values(similar_user_id=in_order)
        self.sql.execute(blanking.where(of_run, sa.exists().where(among(entry.id, ids))))

    def _models_without(self, run_id: int, users: list[Any], scrub: Scrub) -> bytes | None:
        """The run's models without the users: None if unchanged, and empty if unreadable."""
        if not self.tx.runs.find(run_id).kept:  # nothing will read them again
            return b""
        stored = self.tx.results.read_models(run_id)
        try:
            return scrub(stored, users) if stored else None
        except Exception as error:  # a user's own scorer may raise anything
            why = str(error) if isinstance(error, RecsysError) else f"{type(error).__name__}."
        warning = (
            f"Run {run_id} keeps its lists, but its models were deleted, since they could not be"
            f" read: {why} `refresh` cannot work on that run any more: run `recsys train`."
        )
        self.db.after_commit(self.sql, lambda: log.warning("%s", warning))
        return b""
