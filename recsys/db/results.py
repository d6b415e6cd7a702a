"""Writes a run's results, and reads its models back."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias

import sqlalchemy as sa

from recsys.db.database import Duplicate
from recsys.db.tables import RESULTS, USER_RESULTS
from recsys.db.verbs import Verbs
from recsys.models import reasons

if TYPE_CHECKING:
    import pyarrow as pa

    from recsys.db.bulk import Batch
    from recsys.db.leases import Lease
    from recsys.db.store import Store
    from recsys.db.transaction import Transaction

Rows: TypeAlias = Sequence[tuple[str, "pa.Table"]]  # each for the table of that name
PART_BYTES = 16 << 20
MOST_PACKERS = 3  # enough to keep the writers busy


class Results(Verbs):
    def add(self, batches: list["Batch"]) -> None:
        self.db.bulk.insert(self.sql, batches)

    def replace(self, run_id: int, users: Sequence[Any], batches: list["Batch"]) -> None:
        """Give these users new results, or none. The lists of `train` stay, out of sight."""
        lists = self.tables.run_lists
        own = lists.c.run_id == run_id, self.db.among(lists.c.user_id, users)
        self.sql.execute(lists.delete().where(*own, lists.c.fresh))
        self.sql.execute(lists.update().where(*own, ~lists.c.replaced).values(replaced=True))
        for name in USER_RESULTS:
            if name != lists.name:
                self.delete(run_id, name, "user_id", users)
        self.add(batches)

    def delete(self, run_id: int, name: str, column: str, keys: Sequence[Any]) -> None:
        table = self.tables[name]
        theirs = self.db.among(table.c[column], keys)
        self.sql.execute(table.delete().where(table.c.run_id == run_id, theirs))

    def listed(self, *where: sa.ColumnElement[bool], n: int = 2**30) -> dict[Any, list[Any]]:
        """By user, the first `n` items of these rows of `run_lists`. A user has one such list."""
        c, lists = self.tables.run_lists.c, dict[Any, list[Any]]()
        if self.db.arrays:
            rows = sa.select(self._plain(c.user_id), self._plain(c.item_id[1:n])).where(*where)
            return dict(self.db.fetch(self.sql, rows).fetchall())
        entries = sa.select(c.user_id, c.item_id).where(*where, c.position <= n)
        in_order = entries.order_by(*c["user_id", "fresh", "position"])
        for user, item in self.db.fetch(self.sql, in_order):
            lists.setdefault(user, []).append(item)
        return lists

    def name_reasons(self) -> None:
        """Tell the views the name for each code that a list may hold."""
        named = [{"code": code, "name": name} for code, name in enumerate(reasons.REASONS)]
        adding = self.db.upsert(self.tables.recsys_reasons).on_conflict_do_nothing()
        self.sql.execute(adding.values(named))

    def read_models(self, run_id: int) -> bytes:
        """The run's stored models, or no bytes if it has none."""
        c = self.tables.run_models.c
        data = c.data.cast(sa.LargeBinary)  # in SQLite, a damaged row may hold any type
        query = sa.select(data).where(c.run_id == run_id).order_by(c.part)
        return b"".join(part for (part,) in self.db.fetch(self.sql, query))

    def rewrite_models(self, run_id: int, data: bytes) -> None:
        models = self.tables.run_models
        self.sql.execute(models.delete().where(models.c.run_id == run_id))
        self.add(pack(self.tx, run_id, list(model_rows(data))))

    def analyse(self) -> None:
        """Give the planner statistics."""
        self.db.analyse(self.sql, [*self.tables.named(RESULTS), self.tables.recsys_state])

    def leftovers(self) -> list[tuple[int, str]]:
        """Which tables still hold rows of which runs that are not kept."""
        stored = [(run_id, name) for name in RESULTS for run_id in self._runs_in(self.tables[name])]
        kept = {run.run_id for run in self.tx.runs.kept()}
        return [(run_id, name) for run_id, name in stored if run_id not in kept]

    def _runs_in(self, table: sa.Table) -> Iterator[int]:
        """The runs that have rows in the table, by one index lookup for each."""
        first = sa.select(sa.func.min(table.c.run_id))
        run_id: int | None = 0
        while run_id := self.sql.scalar(first.where(table.c.run_id > run_id)):
            yield run_id


def pack(
    into: "Store | Transaction", run_id: int, rows: Rows, fresh: bool = False
) -> list["Batch"]:
    """Batches, ready to add."""
    import pyarrow as pa

    batches: list[Batch] = []
    for name, part in rows:
        table = into.tables[name]
        for column, value in {"run_id": run_id, "fresh": fresh, "replaced": False}.items():
            if column in table.c:
                part = part.append_column(column, pa.repeat(value, len(part)))
        batches += into.db.bulk.pack(table, part)
    return batches


def model_rows(data: bytes) -> Iterator[tuple[str, "pa.Table"]]:
    import pyarrow as pa

    for part, first in enumerate(range(0, len(data), PART_BYTES)):
        yield "run_models", pa.table({"part": [part], "data": [data[first : first + PART_BYTES]]})


def write(lease: "Lease", run_id: int, blocks: Iterable[Rows]) -> None:
    """Add to a run that is not live yet, in short transactions, while the next are packed."""
    from recsys.compute.blocks import each_block

    store = lease.store
    each_block(partial(_commit, lease), _groups(store, run_id, blocks), store.db.bulk.writers)


def _commit(lease: "Lease", batches: list["Batch"]) -> None:
    """Adds the batches. On a retry, taken keys mean that the first attempt did commit."""
    attempts = 0

    def add(tx: "Transaction") -> None:
        nonlocal attempts
        attempts += 1
        tx.results.add(batches)

    try:
        lease.write(add)
    except Duplicate:
        if attempts == 1:
            raise


def _groups(store: "Store", run_id: int, blocks: Iterable[Rows]) -> Iterator[list["Batch"]]:
    """The batches of each transaction."""
    from recsys.compute.blocks import map_blocks

    def packed(rows: Rows) -> tuple[list["Batch"], int]:
        return pack(store, run_id, rows), sum(part.nbytes for _, part in rows)

    group, size = list["Batch"](), 0
    for batches, more in map_blocks(packed, blocks, MOST_PACKERS):
        group, size = group + batches, size + more
        if size >= store.db.bulk.bytes_at_once:
            yield group
            group, size = [], 0
    if group:
        yield group
