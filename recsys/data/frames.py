"""Tables whose columns already have names and types: pandas, Arrow and Parquet."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc

from recsys.data.cells import CODED, Cells
from recsys.data.headers import column_names
from recsys.data.parts import Input, Part
from recsys.data.unpacking import File, refusing_damage
from recsys.errors import BadData

if TYPE_CHECKING:
    import pandas as pd

ROWS_AT_ONCE = 1 << 20


def frame_input(frame: "pd.DataFrame | pa.Table", origin: str = "the frame") -> Input:
    if isinstance(frame, pa.Table):
        names, columns = frame.column_names, frame.columns
    elif hasattr(frame, "iloc") and frame.ndim == 2:
        levels = [name for name in frame.index.names if name and name not in frame.columns]
        names = [str(name) for name in [*frame.columns, *levels]]
        series = [column for _, column in frame.items()]
        series += [frame.index.get_level_values(name).to_series() for name in levels]
        with refusing_damage(origin):
            columns = list(map(_as_arrow, series))
    else:
        raise BadData(f"{origin} is a {type(frame).__name__}. Pass a pandas or an Arrow table.")
    table = pa.table(columns, column_names(names, origin))

    def parts() -> Iterator[Callable[[], Part]]:
        for first in range(0, max(len(table), 1), ROWS_AT_ONCE):
            yield partial(_part, table.slice(first, ROWS_AT_ONCE), first)

    return Input(parts, origin, typed=True)


def parquet_input(file: File) -> Input:
    import pyarrow.parquet as pq

    def parts() -> Iterator[Callable[[], Part]]:
        with refusing_damage(file.name):
            metadata = pq.read_metadata(file.stream)
            groups = map(metadata.row_group, range(metadata.num_row_groups))
            file.check_size(sum(max(g.total_byte_size, 16 * g.num_rows) for g in groups), file.size)
            # Text stays coded until it is measured: one long value may be repeated in every row.
            texts = [c.path for c in metadata.schema if c.physical_type == "BYTE_ARRAY"]
            reader = pq.ParquetFile(
                file.stream,
                read_dictionary=set(texts).intersection(metadata.schema.to_arrow_schema().names),
                page_checksum_verification=True,
                pre_buffer=False,
            )
            first = 0
            for rows in reader.iter_batches(ROWS_AT_ONCE):
                rows.validate(full=True)
                yield partial(_part, pa.table(rows), first)
                first += len(rows)
        if not first:
            raise BadData(f"{file.name} has a header but no rows. Check the export.")

    def check(cells: Cells) -> None:
        chunks = (chunk for column in cells.table.columns for chunk in column.chunks)
        file.check_size(sum(map(_text_size, chunks)), file.size)

    return Input(parts, file.name, typed=True, check=check)


def flattened(table: pa.Table) -> dict[str, pa.ChunkedArray]:
    """With the fields of nested objects as columns, such as `properties.rating`."""
    while any(map(pa.types.is_struct, table.schema.types)):
        table = table.flatten()
    return dict(zip(table.column_names, table.columns, strict=True))


def _part(rows: pa.Table, first: int) -> Part:
    columns = {}
    for name, chunked in flattened(rows).items():
        values = chunked.chunk(0) if chunked.num_chunks == 1 else chunked.combine_chunks()
        spell_out = pa.types.is_dictionary(values.type) and values.type != CODED
        values = values.dictionary_decode() if spell_out else values
        columns[name] = values.cast(pa.string()) if values.type == pa.large_string() else values
    return Part(columns, range(first + 1, first + len(rows) + 1))


def _text_size(values: pa.Array) -> int:
    if values.type != CODED:
        return 0
    lengths = pc.binary_length(values.dictionary).take(values.indices)
    return int(pc.sum(lengths, min_count=0).as_py())


def _as_arrow(column: "pd.Series") -> pa.Array:
    try:
        # Arrow would read a mix of Python's times as if all were of the first one's kind.
        if column.dtype == object and column.map(lambda v: hasattr(v, "isoformat")).any():
            raise TypeError
        return pa.array(column, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError):  # mixed types, or huge integers
        return pa.array(column.astype(object).map(str, na_action="ignore"), from_pandas=True)
