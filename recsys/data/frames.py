"""Tables whose columns already have names and types: pandas, Arrow and Parquet."""

from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc

from recsys.data.cells import CODED, Cells
from recsys.data.columns import Roles, by_name
from recsys.data.unpack import Source, check_size, refusing_damage
from recsys.dataset.coded import Coded
from recsys.errors import BadData
from recsys.settings.files import FileSettings

if TYPE_CHECKING:
    import pandas as pd


def frame_cells(
    frame: "pd.DataFrame | pa.Table", roles: Roles, settings: FileSettings, origin: str
) -> Cells:
    if isinstance(frame, pa.Table):
        names, columns = frame.column_names, frame.columns
    elif hasattr(frame, "iloc") and frame.ndim == 2:
        levels = [name for name in frame.index.names if name and name not in frame.columns]
        names = [str(name) for name in [*frame.columns, *levels]]
        columns = [column for _, column in frame.items()]
        columns += [frame.index.get_level_values(name).to_series() for name in levels]
    else:
        raise BadData(f"{origin} is a {type(frame).__name__}. Pass a pandas or an Arrow table.")
    positions = by_name(names, roles, settings, origin)
    with refusing_damage(origin):
        table = pa.table({role: _as_arrow(columns[at]) for role, at in positions.items()})
    headers = {role: names[at] for role, at in positions.items()}
    return Cells(table, headers, origin, "row", [range(1, len(table) + 1)])


def parquet_cells(source: Source, roles: Roles, settings: FileSettings) -> Cells:
    import pyarrow.parquet as pq

    with refusing_damage(source.name):
        metadata = pq.read_metadata(source.file)
        names = metadata.schema.to_arrow_schema().names
        positions = by_name(names, roles, settings, source.name)
        headers = {role: names[at] for role, at in positions.items()}
        wanted = list(dict.fromkeys(headers.values()))
        groups = [metadata.row_group(at) for at in range(metadata.num_row_groups)]
        declared = sum(max(g.total_byte_size, 8 * len(wanted) * g.num_rows) for g in groups)
        check_size(source.name, declared, source.size, settings)

        # Text stays coded until it is measured: one long value may be repeated in every row.
        flat = {column.path for column in metadata.schema if column.physical_type == "BYTE_ARRAY"}
        read = pq.ParquetFile(
            source.file,
            read_dictionary=flat.intersection(wanted),
            page_checksum_verification=True,
            pre_buffer=False,
        ).read(wanted, use_pandas_metadata=False)
        read.validate(full=True)
        check_size(source.name, sum(map(_text_size, read.columns)), source.size, settings)
        table = pa.table({role: _stored(role, read[name]) for role, name in headers.items()})
    return Cells(table, headers, source.name, "row", [range(1, len(table) + 1)])


def _stored(role: str, column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Text ids stay coded, since UUIDs spelled out take ten times the memory. A dictionary's
    unused entries go, since they must have no say in the ids' type."""
    if role.endswith("_id") and column.type == CODED and len(column) and not column.null_count:
        return Coded.of(column).sorted().as_column()
    return _as_arrow(column)


def _text_size(column: pa.ChunkedArray) -> int:
    if not pa.types.is_dictionary(column.type):
        return 0
    lengths = (pc.binary_length(chunk.dictionary).take(chunk.indices) for chunk in column.chunks)
    return sum(pc.sum(part, min_count=0).as_py() for part in lengths)


def _as_arrow(column: "pd.Series | pa.ChunkedArray") -> pa.ChunkedArray:
    if not isinstance(column, pa.ChunkedArray):
        try:
            # Arrow would read a mix of Python's times as if all were of the first one's kind.
            if column.dtype == object and column.map(lambda v: hasattr(v, "isoformat")).any():
                raise TypeError
            values = pa.array(column, from_pandas=True)
        except (pa.ArrowException, OverflowError, TypeError):  # Mixed types, or huge integers.
            values = pa.array(column.astype(object).map(str, na_action="ignore"), from_pandas=True)
        column = values if isinstance(values, pa.ChunkedArray) else pa.chunked_array([values])
    if pa.types.is_dictionary(column.type):
        return column.cast(column.type.value_type)
    return column
