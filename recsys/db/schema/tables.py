"""What users write, what jobs keep track of, and what runs publish."""

from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql
from sqlalchemy.types import TypeEngine

from recsys.db.schema import dashboard, mirror
from recsys.db.schema.columns import ID_TYPES, JSON, TIME, VECTOR, key, required
from recsys.settings.section import IdType

REVISION = "0002"
VERSION_TABLE = "recsys_version"  # the application may have an alembic_version of its own


class Tables:
    """For one database. Names carry no schema: each transaction sets its search path."""

    def __init__(self, user_id_type: IdType, item_id_type: IdType, arrays: bool) -> None:
        self.metadata, self.arrays = sa.MetaData(), arrays
        self.user_id_type, self.item_id_type = user_id_type, item_id_type
        user, item = ID_TYPES[user_id_type], ID_TYPES[item_id_type]
        self._declare_inputs(user, item)
        self._declare_bookkeeping(user)
        self._declare_results(user, item)
        mirror.declare(self.metadata, user, item)
        dashboard.declare(self.metadata, item)

    def __getitem__(self, name: str) -> sa.Table:
        return self.metadata.tables[name]

    @property
    def per_user(self) -> list[sa.Table]:
        """The results that hold rows for each user."""
        return [table for table in self.results if "user_id" in table.c]

    @property
    def about_users(self) -> list[sa.Table]:
        """All other tables that name users, the tombstones aside. The queue is last, since
        deleting from the others adds to it."""
        apart = [*self.results, self.forgotten_users, self.queue]
        named = [t for t in self.metadata.tables.values() if "user_id" in t.c and t not in apart]
        return [*named, self.queue]

    def _table(self, name: str, *parts: sa.Column[Any] | sa.Index) -> sa.Table:
        return sa.Table(name, self.metadata, *parts)

    def _ranked(self, name: str, *keys: sa.Column[Any], **entry: Any) -> sa.Table:
        """Lists: on Postgres a row of arrays for each, on SQLite a row for each entry."""
        if self.arrays:
            arrays = (sa.Column[Any](n, postgresql.ARRAY(kind)) for n, kind in entry.items())
            return self._table(name, *keys, *arrays)
        scalars = (sa.Column(column, kind) for column, kind in entry.items())
        return self._table(name, *keys, key("position", sa.Integer), *scalars)

    def _declare_inputs(self, user: TypeEngine[Any], item: TypeEngine[Any]) -> None:
        self.ratings = self._table(
            "ratings",
            key("user_id", user),
            key("item_id", item),
            sa.Column("rating", sa.REAL),
            sa.Column("rated_at", TIME),
        )
        self.items = self._table(
            "items",
            key("item_id", item),
            sa.Column("title", sa.Text),
            sa.Column("year", sa.Integer),
        )
        self.item_categories = self._table(
            "item_categories",
            key("item_id", item),
            key("category", sa.Text),
            sa.Index("item_categories_category", "category"),
        )
        self.blocked_items = self._table(
            "blocked_items", key("item_id", item), sa.Column("reason", sa.Text)
        )
        self.hidden_items = self._table(
            "hidden_items", key("user_id", user), key("item_id", item), sa.Column("until", TIME)
        )

    def _declare_bookkeeping(self, user: TypeEngine[Any]) -> None:
        # One row. Views read the live run from it, so that one update publishes.
        self.state = self._table(
            "recsys_state",
            key("id", sa.Integer),
            required("user_id_type", sa.Text),
            required("item_id_type", sa.Text),
            sa.Column("scale", sa.Double),
            sa.Column("like_threshold", sa.REAL),
            required("scale_is_set", sa.Boolean),
            sa.Column("live_run_id", sa.Integer),
            sa.Column("served_model", sa.Text),
            required("top_n", sa.Integer),
            required("similar_n", sa.Integer),
            required("repeats", sa.Boolean),
            required("batch", sa.BigInteger),
        )
        self.runs = self._table(
            "run_records",
            key("run_id", sa.Integer),
            required("status", sa.Text),
            required("started_at", TIME),
            sa.Column("finished_at", TIME),
            sa.Column("served_at", TIME),
            required("kept", sa.Boolean),
            required("forced", sa.Boolean),
            sa.Column("served_model", sa.Text),
            sa.Column("ratings", sa.BigInteger),
            sa.Column("likes", sa.BigInteger),
            sa.Column("users", sa.Integer),
            sa.Column("items", sa.Integer),
            sa.Column("variety", sa.Double),
            sa.Column("search_recall", sa.Double),
            required("batch_seen", sa.BigInteger),
            sa.Column("blocked_seen", sa.Text),
            required("settings", JSON),
            sa.Column("learned", JSON),
            sa.Column("stages", JSON),
            sa.Column("error", sa.Text),
        )
        self.run_metrics = self._table(
            "run_metrics",
            key("run_id", sa.Integer),
            key("model", sa.Text),
            key("split", sa.Text),
            key("metric", sa.Text),
            key("k", sa.Integer),
            required("value", sa.Double),
            sa.Column("error", sa.Double),
            required("users", sa.Integer),
        )
        self.leases = self._table(
            "job_leases",
            key("job", sa.Text),
            required("holder", sa.Text),
            required("expires_at", TIME),
        )
        # Triggers append to the queue. It has no key, so that no writer waits for another.
        self.queue = self._table(
            "change_queue", required("user_id", user), sa.Index("change_queue_user", "user_id")
        )
        self.changed_users = self._table(
            "changed_users",
            key("user_id", user),
            required("batch", sa.BigInteger),
            sa.Index("changed_users_batch", "batch"),
        )
        self.forgotten_users = self._table(
            "forgotten_users", key("user_id", user), required("forgotten_at", TIME)
        )

    def _declare_results(self, user: TypeEngine[Any], item: TypeEngine[Any]) -> None:
        earlier = set(self.metadata.tables)
        self.lists = self._ranked(
            "run_lists",
            key("run_id", sa.Integer),
            key("user_id", user),
            key("model", sa.Text),
            key("fresh", sa.Boolean),
            required("replaced", sa.Boolean),
            item_id=item,
            score=sa.REAL,
            reason=sa.SmallInteger,
            because_item_id=item,
        )
        self.user_vectors = self._table(
            "run_user_vectors",
            key("run_id", sa.Integer),
            key("user_id", user),
            key("model", sa.Text),
            required("vector", VECTOR),
        )
        self.similar_users = self._ranked(
            "run_similar_users",
            key("run_id", sa.Integer),
            key("user_id", user),
            similar_user_id=user,
            score=sa.REAL,
        )
        self.run_items = self._table(
            "run_items",
            key("run_id", sa.Integer),
            key("item_id", item),
            required("position", sa.Integer),
            required("popularity", sa.REAL),
            required("ratings", sa.Integer),
            required("likes", sa.Integer),
            sa.Column("average", sa.REAL),
            required("times_recommended", sa.Integer),
            sa.Column("topic_id", sa.Integer),
            sa.Index("run_items_position", "run_id", "position"),
        )
        self.item_vectors = self._table(
            "run_item_vectors",
            key("run_id", sa.Integer),
            key("item_id", item),
            key("model", sa.Text),
            required("vector", VECTOR),
        )
        self.similar_items = self._ranked(
            "run_similar_items",
            key("run_id", sa.Integer),
            key("item_id", item),
            similar_item_id=item,
            score=sa.REAL,
            reason=sa.SmallInteger,
        )
        self.category_lists = self._table(
            "run_category_lists",
            key("run_id", sa.Integer),
            key("category", sa.Text),
            key("position", sa.Integer),
            required("item_id", item),
            required("score", sa.REAL),
        )
        self.topics = self._table(
            "run_topics",
            key("run_id", sa.Integer),
            key("topic_id", sa.Integer),
            required("label", sa.Text),
            required("size", sa.Integer),
        )
        self.models = self._table(
            "run_models",
            key("run_id", sa.Integer),
            key("part", sa.Integer),
            required("data", sa.LargeBinary),
        )
        self.results = [t for name, t in self.metadata.tables.items() if name not in earlier]
