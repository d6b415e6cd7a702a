"""What blocking and unblocking items has done to a run's stored lists."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa

from recsys.db.inputs import digest
from recsys.db.runs import Record
from recsys.db.verbs import Verbs


@dataclass(frozen=True)
class BlockNews:
    blocked: list[Any]  # now
    omitted: frozenset[Any]  # from some of the run's lists, for being blocked when they were made
    returned: dict[Any, bool]  # those of them that are not blocked now, and if `train` omitted them
    # Whose lists, less what is blocked now, are shorter than they should be.
    short_users: list[Any] = field(default_factory=list)
    short_items: list[Any] = field(default_factory=list)
    short_categories: list[str] = field(default_factory=list)


class Blocking(Verbs):
    def has_news(self, run: Record) -> bool:
        return digest(self.tx.inputs.blocked()) != run.blocked_seen or bool(self._returned(run))

    def news(self, run: Record) -> BlockNews:
        t, blocked = self.tables, self.tx.inputs.blocked()
        of_run = t.run_omitted_items.c.run_id == run.run_id
        omitted = self.sql.scalars(sa.select(t.run_omitted_items.c.item_id).where(of_run))
        returned = self._returned(run)
        known, buyers = (blocked, frozenset(omitted), returned), self._buyers(run, returned)
        if digest(blocked) == run.blocked_seen:
            return BlockNews(*known, buyers)
        top_n, similar_n = run.settings["top_n"], run.settings["similar_n"]
        users, items, categories = t.run_lists.c, t.run_similar_items.c, t.run_category_lists.c
        again = t.run_buy_again.c
        # One that had no spares holds all that the user has had.
        spares = self._longer(again.item_id, top_n)
        return BlockNews(
            *known,
            buyers
            + self._short(run, blocked, users.user_id, users.item_id, top_n, *self._served(run))
            + self._short(run, blocked, again.user_id, again.item_id, top_n, spares),
            self._short(run, blocked, items.item_id, items.similar_item_id, similar_n),
            self._short(run, blocked, categories.category, categories.item_id, top_n),
        )

    def likeliest_takers(self, run: Record, near: Sequence[Any], by_train: bool) -> list[Any]:
        """The users whose lists may lack a returned item; first those with most of `near`."""
        lists = self.tables.run_lists.c
        users = sa.select(lists.user_id).where(lists.run_id == run.run_id, *self._served(run))
        users = users if by_train else users.where(lists.fresh)
        if not self.db.arrays:
            users = users.group_by(lists.user_id)
        held = self._count(lists.item_id, lambda item: self.db.among(item, near))
        found = list(self.sql.scalars(users.order_by(held.desc(), lists.user_id)))
        return found if self.db.arrays else [*self._without_entries(run), *found]

    def likes(self, run_id: int) -> dict[Any, int]:
        """Of each item, as the run counted them."""
        c = self.tables.run_items.c
        counts = self.sql.execute(sa.select(c.item_id, c.likes).where(c.run_id == run_id))
        return dict(counts.all())

    def note_omitted(self, run_id: int, items: Collection[Any]) -> None:
        """Call it in the transaction that writes lists without them."""
        if rows := [{"run_id": run_id, "item_id": item, "by_train": False} for item in items]:
            adding = self.db.upsert(self.tables.run_omitted_items).on_conflict_do_nothing()
            self.sql.execute(adding, rows)

    def note_back(self, run_id: int, items: Collection[Any]) -> None:
        if items:
            self.tx.results.delete(run_id, "run_omitted_items", "item_id", list(items))

    def _returned(self, run: Record) -> dict[Any, bool]:
        c = self.tables.run_omitted_items.c
        blocked = sa.exists().where(self.tables.blocked_items.c.item_id == c.item_id)
        returned = sa.select(c.item_id, c.by_train).where(c.run_id == run.run_id, ~blocked)
        return dict(self.sql.execute(returned).all())

    def _buyers(self, run: Record, returned: dict[Any, bool]) -> list[Any]:
        """The users whose `buy_again` may lack a returned item."""
        if not returned:
            return []
        lists, buyers = self.tables.run_lists.c, []
        for c in (table.c for table in self.tables.named(["events", "adopted_events"])):
            had = self.db.among(c.item_id, list(returned)), c.kind.in_(["purchase", "like"])
            users = sa.select(c.user_id).where(*had, c.user_id.is_not(None))
            if not any(returned.values()):
                own = lists.run_id == run.run_id, lists.user_id == c.user_id
                users = users.where(sa.exists().where(*own, lists.fresh))
            buyers.append(users)
        return list(self.sql.scalars(sa.union(*buyers)))

    def _longer(self, entries: sa.Column[Any], n: int) -> sa.ColumnElement[bool]:
        """Whether a user's list has more than `n` entries."""
        if self.db.arrays:
            return sa.func.cardinality(entries) > n
        own, later = entries.table.c, entries.table.alias("later").c
        same = later.run_id == own.run_id, later.user_id == own.user_id
        return sa.exists().where(*same, later.position > n)

    def _served(self, run: Record) -> list[sa.ColumnElement[bool]]:
        lists = self.tables.run_lists.c
        return [lists.model == run.served_model, ~lists.replaced]

    def _short(
        self,
        run: Record,
        blocked: list[Any],
        owner: sa.Column[Any],
        entries: sa.Column[Any],
        n: int,
        *where: Any,
    ) -> list[Any]:
        """The owners of lists that have lost entries, and have fewer than `n` left."""
        # Postgres hashes a given array once, where it would scan the table for each list.
        lost = self._count(entries, lambda item: self.db.among(item, blocked))
        owners = sa.select(owner).where(owner.table.c.run_id == run.run_id, *where)
        if isinstance(entries.type, sa.ARRAY):
            short = owners.where(lost > sa.func.greatest(sa.func.cardinality(entries) - n, 0))
        else:
            short = owners.group_by(owner).having(lost > 0, sa.func.count() - lost < n)
        return list(self.sql.scalars(short))

    def _count(self, entries: sa.Column[Any], test: Any) -> sa.ColumnElement[int]:
        """Of a list's entries that pass. A list is an array, or else a group of rows."""
        if not isinstance(entries.type, sa.ARRAY):
            return sa.func.count().filter(test(entries))
        each = sa.func.unnest(entries).table_valued(sa.column("id", entries.type.item_type))
        return sa.select(sa.func.count()).where(test(each.render_derived().c.id)).scalar_subquery()

    def _without_entries(self, run: Record) -> Sequence[Any]:
        """Where a list is a group of rows, an empty one has none."""
        lists = self.tables.run_lists.c
        columns = (table.c.user_id for table in self.tables.named(["ratings", "events"]))
        users = (sa.select(user).where(user.is_not(None)).distinct() for user in columns)
        raters = sa.union(*users).subquery()
        listed = sa.exists().where(
            lists.run_id == run.run_id, lists.user_id == raters.c.user_id, ~lists.replaced
        )
        return self.sql.scalars(raters.select().where(~listed)).all()
