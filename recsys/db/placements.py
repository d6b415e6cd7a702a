"""What items that a run never trained on need of its stored results, and change in them."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

import sqlalchemy as sa

from recsys.db.runs import Record
from recsys.db.verbs import Verbs
from recsys.models.reasons import REASONS


class Placements(Verbs):
    def counted(self, run_id: int, items: int) -> list[Any]:
        """The id, likes and topic of each item that the run trained on, which are its first."""
        c = self.tables.run_items.c
        own = c.run_id == run_id, c.position <= items
        return self._rows(sa.select(self._plain(c.item_id), c.likes, c.topic_id).where(*own))

    def last_position(self, run_id: int) -> int:
        c = self.tables.run_items.c
        return int(self.sql.scalar(sa.select(sa.func.max(c.position)).where(c.run_id == run_id)))

    def size_topics(self, run_id: int) -> None:
        c, topics = self.tables.run_items.c, self.tables.run_topics
        sizes = sa.select(c.topic_id, sa.func.count().label("size")).where(c.run_id == run_id)
        counted = sizes.group_by(c.topic_id).subquery()
        own = topics.c.run_id == run_id, topics.c.topic_id == counted.c.topic_id
        self.sql.execute(topics.update().where(*own).values(size=counted.c.size))

    def fill_categories(self, run_id: int, categories: Collection[str], n: int) -> None:
        """Lengthen these categories' popular lists to `n`, from all the run's unblocked items."""
        lists, item = self.tables.run_category_lists, self.tables.run_items.c
        pair, of_run = self.tables.item_categories.c, lists.c.run_id == run_id
        theirs = of_run, self.db.among(lists.c.category, list(categories))
        held = sa.select(lists.c.category, sa.func.count()).where(*theirs)
        lengths = Counter(dict(self._rows(held.group_by(lists.c.category))))
        short = [category for category in categories if lengths[category] < n]
        place = sa.func.row_number().over(partition_by=pair.category, order_by=item.position)
        same = lists.c.category == pair.category, lists.c.item_id == pair.item_id
        others = sa.select(pair.category, pair.item_id, place.label("place")).where(
            self.db.among(pair.category, short),
            item.run_id == run_id,
            item.item_id == pair.item_id,
            ~sa.exists().where(of_run, *same),
            ~sa.exists().where(self.tables.blocked_items.c.item_id == pair.item_id),
        )
        ranked = others.subquery()
        rows = [
            {"category": category, "position": lengths[category] + place, "item_id": item_id}
            for category, item_id, place in self.sql.execute(
                sa.select(ranked).where(ranked.c.place <= n)
            )
            if lengths[category] + place <= n
        ]
        if rows:
            self.sql.execute(lists.insert().values(run_id=run_id, score=0), rows)

    def new_items(self, run_id: int, most: int) -> list[Any]:
        """The rows of those that came last, in the order of the fields of `NewItems`."""
        c = self.tables.run_new_items.c
        facts = c["since", "vector", "looks", "handicap", "group_key", "untouched"]
        rows = sa.select(self._plain(c.item_id), *facts).where(c.run_id == run_id)
        return self._rows(rows.order_by(c.since.desc(), c.item_id.desc()).limit(most))[::-1]

    def audience(self, run_id: int) -> list[Any]:
        """Each user's id and vector."""
        c = self.tables.run_audience.c
        rows = sa.select(self._plain(c.user_id), c.vector).where(c.run_id == run_id)
        return self._rows(rows.order_by(c.user_id))

    def lists_of(self, run: Record, users: Sequence[Any]) -> dict[Any, list[Any]]:
        """The items of these users' served lists, as stored."""
        c = self.tables.run_lists.c
        return self.tx.results.listed(*self._served(run), self.db.among(c.user_id, users))

    def give_place(
        self, run: Record, position: int, users: Sequence[Any], items: Sequence[Any]
    ) -> None:
        """Put a new item at this position of each user's list. The place keeps its score."""
        lists, reason = self.tables.run_lists, REASONS.index("new")
        c, served = lists.c, self._served(run)
        if not self.db.arrays:
            own = (
                c.user_id == sa.bindparam("user"),
                c.fresh.in_([sa.false(), sa.true()]),  # or the key ends here
                c.position == position,
            )
            entry = {"item_id": sa.bindparam("item"), "reason": reason, "because_item_id": None}
            pairs = [{"user": user, "item": item} for user, item in zip(users, items, strict=True)]
            self.sql.execute(lists.update().where(*served, *own).values(entry), pairs)
            return
        arrays = sa.literal(users, sa.ARRAY(c.user_id.type)), sa.literal(items, c.item_id.type)
        given = sa.func.unnest(*arrays).table_valued("user_id", "item_id").render_derived().c
        entries = {c.item_id: given.item_id, c.reason: reason, c.because_item_id: None}
        values = {column[position]: value for column, value in entries.items()}
        self.sql.execute(lists.update().where(*served, c.user_id == given.user_id).values(values))

    def _served(self, run: Record) -> list[sa.ColumnElement[bool]]:
        c = self.tables.run_lists.c
        return [c.run_id == run.run_id, c.model == run.served_model, ~c.replaced]

    def _rows(self, query: sa.Select[*tuple[Any, ...]]) -> list[Any]:
        return list(self.db.fetch(self.sql, query).fetchall())
