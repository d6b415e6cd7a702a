"""The chosen columns of an input, as found, and the messages that refuse a cell."""

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from recsys.compute.blocks import map_blocks
from recsys.errors import BadData

# How databases, R, pandas and people write "no value".
NO_VALUE = ("", "-", "na", "n/a", "nan", "nat", "none", "null", "\\n")
CODED = pa.dictionary(pa.int32(), pa.string())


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
        value = as_text(self.table[role].slice(row, 1))[0].as_py()
        found, place = f" {quote(value)}" if value else "", ""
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


def as_text(values: pa.Array) -> pa.Array:
    """Values of any type as strings; lists as JSON."""
    try:
        return values.cast(pa.string())
    except pa.ArrowException:
        return pa.array(map(spelled, values.to_pylist()), pa.string())


def spelled(value: object) -> str | None:
    if value is None or isinstance(value, str):
        return value
    as_json = isinstance(value, list | dict | bool)
    return json.dumps(value, ensure_ascii=False, default=str) if as_json else str(value)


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


def by_chunk(step: Callable[[pa.Array], pa.Array], column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Maps the chunks in parallel, so that no intermediate value fills a whole column."""
    return pa.chunked_array(list(map_blocks(step, column.chunks or [column.combine_chunks()])))


def label(role: str) -> str:
    names = {"rated_at": "time", "clock": "time of day", "updated_at": "time of change"}
    names |= {"session_id": "session", "payment": "payment status"}
    names |= {"cancelled": "mark of cancelling", "refunded": "mark of a refund"}
    names |= {"group_id": "group", "added_at": "time of adding"}
    if role.startswith("description "):  # one of text_columns
        return "further text"
    return names.get(role, role.replace("_", " "))


def quote(value: object) -> str:
    """The value for a message: on one line, short, and with nothing that drives a terminal."""
    text = str(value)
    return f'"{repr(text[:60])[1:-1]}{"..." if len(text) > 60 else ""}"'


def listed(values: Iterable[object]) -> str:
    return ", ".join(map(quote, values))
