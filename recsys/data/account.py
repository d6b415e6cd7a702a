"""What a load understood of each input, for its summary."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from recsys.compute.blocks import map_blocks
from recsys.data.cells import label, spelled
from recsys.data.values import THUMB_DOWN, THUMB_UP
from recsys.dataset.coded import Coded

MOST_COUNTED = 100_000  # distinct values of a column other than an id


@dataclass(frozen=True)
class Taken:
    role: str
    column: str
    example: str | None  # as it was understood
    distinct: int | None  # None if there are over MOST_COUNTED


@dataclass(frozen=True)
class Understood:
    origin: str
    encoding: str | None
    taken: list[Taken]
    left: list[str]


def understood(
    rows: pa.Table,
    origin: str,
    columns: Mapping[str, str],
    left: Sequence[str],
    encoding: str | None = None,
) -> Understood:
    """`columns` names the input's column for each role; `rows` has the roles' values."""

    def taken(role: str) -> Taken:
        held = "rated_at" if role == "clock" else role
        values = rows[held] if held in rows.column_names else pa.chunked_array([], pa.string())
        values = pc.list_flatten(values) if pa.types.is_list(values.type) else values
        first = next((c.drop_null()[0] for c in values.chunks if c.null_count < len(c)), None)
        example = None if first is None else _shown(first.as_py())
        distinct = _distinct(values, role in ("user_id", "item_id"))
        return Taken(label(role), columns[role], example, distinct)

    return Understood(origin, encoding, list(map_blocks(taken, columns)), list(left))


def distinct_ids(ids: pa.ChunkedArray) -> pa.Array:
    if pa.types.is_dictionary(ids.type):
        return Coded.of(ids).distinct.combine_chunks()
    return pc.unique(ids).drop_null()


def _distinct(values: pa.ChunkedArray, is_id: bool) -> int | None:
    if is_id:
        return len(distinct_ids(values))
    if pa.types.is_dictionary(values.type):
        if values.num_chunks and len(values.chunk(0).dictionary) > 2 * MOST_COUNTED:
            return None
        values = Coded.of(values).places
    if pa.types.is_null(values.type):
        return 0
    for rows in (values[: 2 * MOST_COUNTED], values):
        if (count := pc.count_distinct(rows).as_py()) > MOST_COUNTED:
            return None
    return int(count)


def _shown(value: object) -> str | None:
    if isinstance(value, float):
        return {THUMB_UP: "thumb up", THUMB_DOWN: "thumb down"}.get(value, f"{value:g}")
    return f"{value:%Y-%m-%d %H:%M} UTC" if hasattr(value, "tzinfo") else spelled(value)
