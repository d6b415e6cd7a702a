"""Reads whole columns. A large table is read in ranges of pages, by several connections."""

import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from recsys.compute.blocks import map_blocks, row_blocks
from recsys.compute.cancellation import stop_if_cancelled
from recsys.dataset.coded import uuids_spelled
from recsys.db.bulk import MOST_READERS
from recsys.db.database import Database
from recsys.db.postgres.forms import FORMS, Form, gathered, values_in
from recsys.errors import RecsysError

PAGES_AT_ONCE = 4096  # by one connection
PAGES_IN_A_QUERY = 40  # a larger answer makes the server map fresh memory for each
LAST_PAGE = 2**32 - 1
IDS = "user_id", "item_id"
# The pages of a table and of its partitions or children, if all are heaps with a readable ctid.
PAGES = """
    WITH RECURSIVE family (oid) AS (
        SELECT %(table)s::regclass::oid
        UNION SELECT inhrelid FROM pg_inherits JOIN family ON inhparent = family.oid
    )
    SELECT max(pages), sum(pages)::bigint
    FROM family JOIN pg_class USING (oid),
         LATERAL (SELECT pg_relation_size(oid) / current_setting('block_size')::int) AS size (pages)
    HAVING bool_and(relkind = 'p' OR relam = (SELECT oid FROM pg_am WHERE amname = 'heap') IS TRUE)
       AND has_table_privilege(%(table)s::regclass, 'SELECT')
       AND current_setting('server_version_num')::int >= 140000
"""


class Columns:
    """Some columns of some rows. Those named `…_id` come dictionary-encoded.

    The server's cost is by the column. So it sends no mask of a column's nulls until one has
    shown, and two integer ids as one number until one has not fitted. There a guest is −1.
    """

    def __init__(self, table: str, where: str, values: Mapping[str, tuple[str, Form]]) -> None:
        """`values` has an expression for each name."""
        self.table, self.where, self.values = table, where, values
        self._masked: set[str] = set()
        self._paired = all(n in values and pa.types.is_integer(values[n][1].kind) for n in IDS)

    def read(self, driver: Any, conditions: Sequence[str], parameters: Any = None) -> pa.Table:
        """The rows that meet each of the conditions in turn."""
        while (found := self._attempt(driver, conditions, parameters)) is None:
            pass
        return with_ids_coded(pa.table({name: found[name] for name in self.values}))

    def _attempt(
        self, driver: Any, conditions: Sequence[str], parameters: Any
    ) -> dict[str, pa.Array] | None:
        masked, values, bits = list(self._masked), dict(self.values), "0"
        if self._paired:
            user, item = (values.pop(name)[0] for name in IDS)
            values["pair"] = f"coalesce({user}::int8, -1) << 32 | {item}", FORMS["int8"]
            bits = f"coalesce(bit_or(coalesce({user}, 0) | {item}), 0)"
        parts = ["count(*)", bits, *(gathered(*value) for value in values.values())]
        parts += [f"string_agg(boolsend({values[name][0]} IS NULL), NULL)" for name in masked]
        query = f"SELECT {', '.join(parts)} FROM {self.table} WHERE {self.where} AND "
        answers = []
        for condition in conditions:
            stop_if_cancelled()
            answers.append(driver.execute(query + condition, parameters, binary=True).fetchone())

        counts, bits_used, *columns = zip(*answers, strict=True)
        found = {name: values_in(columns.pop(0), form) for name, (_, form) in values.items()}
        for name, masks in zip(masked, columns, strict=True):
            nulls = np.frombuffer(b"".join(filter(None, masks)), bool)
            found[name] = found[name].take(pa.array(np.cumsum(~nulls) - 1, mask=nulls))
        short = {name for name in found if len(found[name]) < sum(counts)}
        if "pair" in short or any(used >> 31 for used in bits_used):
            self._paired = False
            return None
        self._masked |= short
        if "pair" in found:
            halves = found["pair"].to_numpy().astype("<i8", copy=False).view("<i4")
            users = pa.array(halves[1::2], mask=halves[1::2] < 0)
            found |= {"user_id": users, "item_id": pa.array(halves[::2])}
        return None if short else found

    def read_all(
        self, db: Database, driver: Any, prepare: Callable[[Any], None] = lambda driver: None
    ) -> pa.Table | None:
        """None unless it is a plain local table. `prepare` sets up each further connection."""
        size = driver.execute(PAGES, {"table": self.table}).fetchone()
        if not size or self._has_rows_elsewhere(driver):
            return None
        pages, share = size[0], size[0] / size[1] if size[0] else 1  # of the largest partition
        step = max(1, int(PAGES_IN_A_QUERY * share))
        blocks = row_blocks(pages + 1, max(1, int(PAGES_AT_ONCE * share)))

        snapshot = driver.execute("SELECT pg_export_snapshot()").fetchone()[0]
        own_turn, alone = threading.Lock(), threading.Event()

        def read_with(reader: Any, block: slice) -> pa.Table:
            reader.execute("SET LOCAL max_parallel_workers_per_gather = 0")  # a range is too small
            end = block.stop if block.stop <= pages else LAST_PAGE  # whatever the size has said
            spans = pairwise([*range(block.start, block.stop, step), end])
            return self.read(reader, [f"ctid >= '({a},0)' AND ctid < '({b},0)'" for a, b in spans])

        def read_block(block: slice) -> pa.Table:
            """Another connection is held for one block only, so that a small pool can share it."""
            if not own_turn.acquire(blocking=alone.is_set()):
                with suppress(RecsysError), db.reading() as connection:
                    other: Any = connection.connection.driver_connection
                    other.execute(f"SET TRANSACTION SNAPSHOT '{snapshot}'")
                    prepare(other)
                    # Queued behind an ALTER TABLE that waits for the first, it would hold up all.
                    other.execute("SET LOCAL lock_timeout = '100ms'")
                    return read_with(other, block)
                alone.set()
                own_turn.acquire()
            try:
                return read_with(driver, block)
            finally:
                own_turn.release()

        return pa.concat_tables(map_blocks(read_block, blocks, MOST_READERS))

    def _has_rows_elsewhere(self, driver: Any) -> bool:
        """Citus's shards and TimescaleDB's compressed chunks hide behind a heap. Only the plan
        shows them, as an extension's own kind of scan."""
        plan = driver.execute(f"EXPLAIN SELECT FROM {self.table}").fetchall()
        return any("Custom Scan" in line for (line,) in plan)


def with_ids_coded(rows: pa.Table) -> pa.Table:
    """An integer id is then an int64, and a UUID is text."""

    def coded(ids: pa.Array) -> pa.Array:
        ids = ids.dictionary_encode()
        distinct = ids.dictionary
        if distinct.type == pa.binary(16):
            distinct = uuids_spelled(distinct)
        elif pa.types.is_integer(distinct.type):
            distinct = distinct.cast(pa.int64())
        return pa.DictionaryArray.from_arrays(ids.indices, distinct, safe=False)

    named = zip(rows.column_names, rows.columns, strict=True)
    return pa.table({n: coded(c.combine_chunks()) if n.endswith("_id") else c for n, c in named})
