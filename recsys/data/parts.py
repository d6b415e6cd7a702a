"""From the parts that any reader yields to the chosen columns, and a sample of all the columns."""

import itertools
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.compute.blocks import map_blocks
from recsys.data.cells import CODED, Cells, as_text, exact_integers
from recsys.data.columns import Sample, find_columns
from recsys.data.roles import Roles
from recsys.errors import BadData
from recsys.settings.files import FileSettings

PARTS_AT_ONCE = 128  # enough that most of their ids are repeats
FIRST_ROWS, LATER_ROWS = 2000, 10  # of the first part and of each other, in the sample
LONGEST = 300  # characters of a value in the sample
FEW_VALUES = 64  # a column with no more in a part has each of them in the sample
REPEATING = ("rating", "kind", "status", "payment", "price")  # roles that have few values


@dataclass(frozen=True)
class Part:
    """Some rows of an input, with the number of the line or row of each."""

    columns: dict[str, pa.Array]
    numbers: Sequence[int]

    @classmethod
    def of(
        cls, names: Sequence[str], rows: Sequence[Sequence[str | None]], numbers: Sequence[int]
    ) -> "Part":
        """Makes a part of rows of text, and fills up those that are short."""
        columns = itertools.chain(itertools.zip_longest(*rows), itertools.repeat([""] * len(rows)))
        arrays = (pa.array(column, pa.string()) for column in columns)
        return cls(dict(zip(names, arrays, strict=False)), numbers)


@dataclass(frozen=True)
class Input:
    parts: Callable[[], Iterable[Callable[[], Part]]]
    """Starts a pass over the input. Each part may be read on a thread of its own."""
    origin: str
    unit: str = "row"
    typed: bool = False
    named: bool = True
    encoding: str | None = None
    advice: str = ""
    """Ends the refusal of columns that cannot be told."""
    check: Callable[[Cells], None] = lambda cells: None
    """For what only the reader can know to be wrong with the chosen columns."""


def gather(
    given: Input, roles: Roles, settings: FileSettings, rated: Collection[str] = ()
) -> tuple[Cells, Sample]:
    """Chooses the columns by the first part, and reads them from all.

    If the whole input then shows a better choice, it is read again. With `rated`, the sample holds
    every row, since any may hold a rated id.
    """

    def find(samples: Sequence[pa.Table]) -> tuple[dict[str, str], Sample]:
        if not any(map(len, samples)) and not given.typed:
            raise BadData(f"{given.origin} has a header but no rows. Check the export.")
        rows = pa.concat_tables(samples, promote_options="default")
        sample = {name: rows[name].fill_null("").to_pylist() for name in rows.column_names}
        try:
            return find_columns(sample, roles, settings, given.origin, given.named, rated), sample
        except BadData as error:
            raise BadData(f"{error}{given.advice}") from None

    def read(found: dict[str, str], task: tuple[int, Callable[[], Part]]) -> tuple[Part, pa.Table]:
        part, size = task[1](), LATER_ROWS if task[0] else FIRST_ROWS
        rows = len(part.numbers)
        taken = {role: part.columns.get(name, pa.nulls(rows)) for role, name in found.items()}
        if not given.typed:
            taken = {role: _compact(role, values) for role, values in taken.items()}
        return Part(taken, part.numbers), _rows_to_show(part, rows if rated else size, found)

    def read_all(found: dict[str, str]) -> tuple[list[Part], list[pa.Table]]:
        samples: list[pa.Table] = []

        def parts() -> Iterator[Part]:
            for part, sample in map_blocks(partial(read, found), enumerate(given.parts())):
                samples.append(sample)
                yield part

        return list(_ids_coded(parts())), samples

    try:
        found, _ = find([read({}, task)[1] for task in zip([0], given.parts(), strict=False)])
    except BadData:  # A later part may bring what the first lacks.
        found = {}
    parts, samples = read_all(found)
    better, sample = find(samples)
    if better != found:
        del parts
        parts, found = read_all(better)[0], better
    table = pa.table({role: _joined(role, [p.columns[role] for p in parts]) for role in found})
    numbers = [part.numbers for part in parts]
    given.check(cells := Cells(table, found, given.origin, given.unit, numbers, given.typed))
    return cells, sample


def _rows_to_show(part: Part, size: int, found: dict[str, str]) -> pa.Table:
    """The first rows, and one for each value of each column that is left and has few values."""
    rows = [np.arange(min(size, len(part.numbers)))]
    for name, values in part.columns.items() if size < len(part.numbers) else ():
        left = name not in found.values() and not pa.types.is_nested(values.type)
        if left and len(pc.unique(_shown(values[: 4 * FEW_VALUES]))) <= FEW_VALUES:
            codes = values.dictionary_encode().indices.fill_null(0).to_numpy()
            if codes.max() < FEW_VALUES or values.type == CODED:
                rows.append(np.unique(codes, return_index=True)[1][:FEW_VALUES])
    shown = np.unique(np.concatenate(rows))
    return pa.table({name: _shown(values.take(shown)) for name, values in part.columns.items()})


def _shown(values: pa.Array) -> pa.Array:
    if values.type == CODED:
        return _shown(values.dictionary).take(values.indices)
    return pc.utf8_trim_whitespace(pc.utf8_slice_codeunits(as_text(values), 0, LONGEST))


def _compact(role: str, values: pa.Array) -> pa.Array:
    """Stores text compactly, in ways that lose nothing."""
    if role not in REPEATING and pa.types.is_int64(values.type):
        return values
    if role in REPEATING:
        plain = pa.types.is_integer(values.type) or pa.types.is_floating(values.type)
        coded = (values if plain else as_text(values)).dictionary_encode()
        return pa.DictionaryArray.from_arrays(coded.indices, as_text(coded.dictionary), safe=False)
    if (integers := exact_integers(text := as_text(values))) is not None:
        return integers
    text = pc.if_else(pc.equal(text, ""), None, text)
    return text if (integers := exact_integers(text)) is None else integers


def _ids_coded(parts: Iterator[Part]) -> Iterator[Part]:
    """Many parts share one copy of each text id, so that memory does not grow with its length."""
    while batch := list(itertools.islice(parts, PARTS_AT_ONCE)):
        for role in ("user_id", "item_id", "session_id"):
            held = [part.columns for part in batch if role in part.columns and part.numbers]
            if texts := [columns for columns in held if columns[role].type == pa.string()]:
                coded = pa.chunked_array([columns[role] for columns in texts]).dictionary_encode()
                for columns, chunk in zip(texts, coded.chunks, strict=True):
                    columns[role] = chunk
        yield from batch


def _joined(role: str, chunks: list[pa.Array]) -> pa.ChunkedArray:
    chunks = [chunk for chunk in chunks if len(chunk)] or chunks
    if len({chunk.type for chunk in chunks}) == 1:
        return pa.chunked_array(chunks)
    shared = CODED if role.endswith("_id") else pa.string()
    return pa.chunked_array([c if c.type == shared else as_text(c).cast(shared) for c in chunks])
