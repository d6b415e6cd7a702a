"""What every reader hands to the rules: the wanted columns as found, and where each row was."""

import itertools
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from recsys.compute.blocks import map_blocks
from recsys.errors import BadData

# How databases, R, pandas and people write "no value". An id is never looked up here.
NO_VALUE = ("", "-", "na", "n/a", "nan", "nat", "none", "null", "\\n")
PARTS_AT_ONCE = 128  # Enough that most of their ids are repeats.
CODED = pa.dictionary(pa.int32(), pa.string())
EDGE = "\ufdd0"  # Not a character. A reader puts it around an id whose spaces belong to it.


@dataclass(frozen=True)
class Cells:
    table: pa.Table
    """One column for each role that was found, named after the role, in any type."""
    headers: dict[str, str]
    """The input's own name for each role."""
    origin: str
    unit: str
    """What `numbers` counts: a line or a row."""
    numbers: Sequence[Sequence[int]]
    """The number of each row in runs, most of which are ranges. A database's rows have none."""
    typed: bool = True
    """Whether the input has types of its own, so that what it holds as text is meant as text."""

    def refusal(self, role: str, row: int, problem: str) -> BadData:
        value = self.table[role].slice(row, 1)
        if pa.types.is_temporal(value.type):  # Python's own times end at the year 9999.
            value = value.cast(pa.string())
        found = "" if value[0].as_py() in (None, "") else f" {quote(value[0].as_py())}"
        place = ""
        for run in self.numbers:
            if row < len(run):
                place = f" {self.unit} {run[row]}"
                break
            row -= len(run)
        return BadData(f"{self.origin}{place}: {label(role)}{found} {problem}")

    def refuse_any(self, role: str, bad: pa.ChunkedArray, problem: str) -> None:
        """Raises for the first row where `bad` is true."""
        if pc.any(bad).as_py():
            raise self.refusal(role, pc.index(bad, True).as_py(), problem)

    def text(self, role: str) -> pa.ChunkedArray:
        """The column as strings, whatever its type."""
        try:
            return self.table[role].cast(pa.string())
        except pa.ArrowException:
            raise BadData(
                f"{self.origin}: column {quote(self.headers[role])} holds values of type "
                f"{self.table[role].type}, which cannot be a {label(role)}. "
                "Convert it to numbers or UTF-8 text."
            ) from None


def by_chunk(step: Callable[[pa.Array], pa.Array], column: pa.ChunkedArray) -> pa.ChunkedArray:
    """On every core, and with no whole column for each intermediate value."""
    return pa.chunked_array(list(map_blocks(step, column.chunks or [column.combine_chunks()])))


def label(role: str) -> str:
    return {"rated_at": "time", "updated_at": "time of change"}.get(role, role.replace("_", " "))


def quote(value: object) -> str:
    """The value for a message: on one line, short, and with nothing that drives a terminal."""
    text = str(value)
    return f'"{repr(text[:60])[1:-1]}{"..." if len(text) > 60 else ""}"'


def listed(values: Iterable[object]) -> str:
    shown = [quote(value) for value in values]
    return ", ".join(shown[:12]) + (", ..." if len(shown) > 12 else "")


def exact_integers(text: pa.Array) -> pa.Array | None:
    """The strings as int64, if each of them prints back the same: not `007`, `+7` or `0x7`."""
    try:
        text[:8].cast(pa.int64())  # A cast that fails still goes through every value.
        numbers = text.cast(pa.int64())
    except pa.ArrowInvalid:
        return None
    # Whatever else the cast accepts starts with a sign or a zero, which all sort before "1".
    unusual = text.filter(pc.less(text, "1"))
    same = pc.equal(unusual, unusual.cast(pa.int64()).cast(pa.string()))
    return numbers if pc.all(same, min_count=0).as_py() else None


@dataclass(frozen=True)
class Part:
    """Some rows of a file in which everything is text."""

    columns: dict[str, pa.Array]
    numbers: Sequence[int]


def text_part(columns: dict[str, pa.Array], numbers: Sequence[int]) -> Part:
    """Trims the cells, and stores them compactly in ways that lose nothing."""
    compact = {}
    for role, text in columns.items():
        if role == "rating":
            compact[role] = text.dictionary_encode()
        elif (integers := exact_integers(text)) is not None:
            compact[role] = integers
        else:
            text = pc.utf8_trim(pc.utf8_trim_whitespace(text), EDGE)
            text = pc.if_else(pc.equal(text, ""), None, text)
            compact[role] = text if (integers := exact_integers(text)) is None else integers
    return Part(compact, numbers if isinstance(numbers, range) else array("q", numbers))


def join_parts(given: Iterable[Part], headers: dict[str, str], origin: str, unit: str) -> Cells:
    parts = list(_ids_coded(part for part in given if part.numbers))
    columns = {}
    for role in headers:
        types = {part.columns[role].type for part in parts if role in part.columns}
        mixed = CODED if role.endswith("_id") else pa.string()
        shared = types.pop() if len(types) == 1 else mixed
        chunks = [
            part.columns.get(role, pa.nulls(0)) or pa.nulls(len(part.numbers)) for part in parts
        ]
        columns[role] = pa.chunked_array(
            [c if c.type == shared else c.cast(pa.string()).cast(shared) for c in chunks], shared
        )
    return Cells(
        pa.table(columns), headers, origin, unit, [part.numbers for part in parts], typed=False
    )


def _ids_coded(parts: Iterator[Part]) -> Iterator[Part]:
    """Many parts share one copy of each text id, so that memory does not grow with its length."""
    while batch := list(itertools.islice(parts, PARTS_AT_ONCE)):
        for role in ("user_id", "item_id"):
            held = [p.columns for p in batch if role in p.columns]
            if texts := [columns for columns in held if columns[role].type == pa.string()]:
                coded = pa.chunked_array([columns[role] for columns in texts]).dictionary_encode()
                for columns, chunk in zip(texts, coded.chunks, strict=True):
                    columns[role] = chunk
        yield from batch
