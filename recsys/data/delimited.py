"""CSV and its kin. Arrow splits the regular blocks; `csv` reads the others row by row."""

import csv
import io
import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from recsys.compute.blocks import map_blocks
from recsys.data.cells import EDGE, Cells, Part, join_parts, quote, text_part
from recsys.data.columns import HEADER_ROWS, MAX_COLUMNS, Layout, Roles, find_layout, header_row
from recsys.data.text import MAX_LINE, Block, blocks
from recsys.data.unpack import Source
from recsys.errors import BadData
from recsys.settings.files import FileSettings

MOST_THREADS = 4  # One thread decodes the text for them all.
_SEPARATORS = "\t;,|"  # Of those that fit equally well, the first is taken.
_UNIT_SEPARATOR = "\x1f"  # Stands in for ::, since `csv` splits at one character.


@dataclass(frozen=True)
class Dialect:
    separator: str
    quoted: bool

    def reader(self, text: str, strict: bool) -> Any:
        if self.separator == "::":
            text = text.replace("::", _UNIT_SEPARATOR)
        return csv.reader(
            io.StringIO(text),
            delimiter=_UNIT_SEPARATOR if self.separator == "::" else self.separator,
            quoting=csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE,
            skipinitialspace=True,
            strict=strict,
        )

    def split(self, line: str) -> list[str]:
        return [cell.strip() for cell in next(self.reader(line, strict=False), [])]


@dataclass(frozen=True)
class Shape:
    """What each row of a file must look like."""

    origin: str
    dialect: Dialect
    layout: Layout
    header: bytes
    """Its line, which comes again wherever two files were joined."""
    fields: int
    """How many fields hold values."""
    width: int
    """How many the first row has, with the empty ones that trailing separators add."""


def delimited_cells(source: Source, roles: Roles, settings: FileSettings) -> Cells:
    csv.field_size_limit(max(csv.field_size_limit(), 4 * MAX_LINE))
    stream = blocks(source, settings, quoted=settings.quoted)
    first = next(stream, Block(b"", range(1, 1)))
    head = [line.decode() for line in first.utf8.split(b"\n", HEADER_ROWS)[:HEADER_ROWS]]
    shape = _find_shape(head, roles, settings, source.name)
    skipped = shape.layout.first_row
    first = Block(first.utf8.split(b"\n", skipped)[-1], first.lines[skipped:])
    parts = map_blocks(
        lambda block: _read_block(block, shape), itertools.chain([first], stream), MOST_THREADS
    )
    return join_parts(parts, shape.layout.headers, source.name, "line")


def _find_shape(head: list[str], roles: Roles, settings: FileSettings, origin: str) -> Shape:
    head = ["" if re.match(r'"?sep=.\W*$|```', line) else line for line in head]
    rows = [_dialect([line], settings).split(line) for line in head]
    header = header_row([row[:MAX_COLUMNS] for row in rows], roles, settings)
    filled = [line for line in head if line.strip()]
    dialect = _dialect(filled if header is None else [head[header]], settings)
    rows = [dialect.split(line) for line in head]
    if any(len(row) > MAX_COLUMNS for row in rows):
        raise BadData(f"{origin} has over {MAX_COLUMNS:,} columns. Write one row on each line.")
    layout = find_layout(rows, roles, settings, origin)
    names = layout.names
    fields = max(at + 1 for at, name in enumerate(names) if name or at in layout.positions.values())
    first = next((row for row in rows[layout.first_row :] if any(row)), names)
    padded = len(first) >= fields and not any(first[len(names) :])
    line = b"" if header is None else head[header].encode()
    return Shape(origin, dialect, layout, line, fields, len(first) if padded else len(names))


def _dialect(lines: Sequence[str], settings: FileSettings) -> Dialect:
    first = lines[0] if lines else ""
    separator = settings.separator or ("::" if re.match(r"[^\s,;|]+::", first) else None)
    if separator is None:
        sniffer = csv.Sniffer()
        sniffer.preferred = [mark for mark in _SEPARATORS if mark in first] or [" "]
        sample = "\n".join(line[:500] for line in lines[:10])
        try:
            separator = sniffer.sniff(sample, "".join(sniffer.preferred)).delimiter
        except csv.Error:  # The rows disagree. Reading them will say which one is wrong.
            separator = sniffer.preferred[0]
    return Dialect(separator, settings.quoted and separator != "::")


def _read_block(block: Block, shape: Shape) -> Part:
    if shape.header and shape.header in block.utf8:
        again = rb"(?m)^(\xef\xbb\xbf)?" + re.escape(shape.header) + b"$"
        block = Block(re.sub(again, b"", block.utf8), block.lines)
    columns, numbers = _split(block, shape)
    ids = [role for role in columns if role.endswith("_id")]
    if shape.dialect.quoted and b'"' in block.utf8 and any(_is_padded(columns[r]) for r in ids):
        # Spaces within quotes are part of an id. Neither reader says which fields had quotes.
        marked, _ = _split(Block(_with_edges(block.utf8, shape.dialect), block.lines), shape)
        columns |= {role: marked[role] for role in ids}
    return text_part(columns, numbers)


def _split(block: Block, shape: Shape) -> tuple[dict[str, pa.Array], Sequence[int]]:
    columns = _split_regular(block, shape)
    return (columns, block.lines) if columns else _split_by_row(block, shape)


def _is_padded(text: pa.Array) -> bool:
    return not text.equals(pc.utf8_trim_whitespace(text))


def _with_edges(utf8: bytes, dialect: Dialect) -> bytes:
    def marked(field: re.Match[str]) -> str:
        return f'"{EDGE}{field[1]}{EDGE}"' if field[1].strip() else field[0]

    after_a_separator = rf"(?<![^\n{re.escape(dialect.separator)}])"
    spaces = "" if dialect.separator == " " else " *"
    pattern = rf'{after_a_separator}{spaces}"([^"]*+(?:""[^"]*+)*+)"'
    return re.sub(pattern, marked, utf8.decode()).encode()


def _split_regular(block: Block, shape: Shape) -> dict[str, pa.Array] | None:
    """The wanted columns, if each line is one full row, and Arrow reads it as `csv` would."""
    mark, step = shape.dialect.separator[0], len(shape.dialect.separator)
    if shape.dialect.quoted and b'"' in block.utf8 and not _is_plainly_quoted(block.utf8, mark):
        return None
    names = [str(at) for at in range((shape.width - 1) * step + 1)]
    wanted = {role: names[at * step] for role, at in shape.layout.positions.items()}
    # To Arrow, :: is two separators around a field that must be empty.
    empty = [n for at, n in enumerate(names) if at % step or at >= len(shape.layout.names) * step]
    types = dict.fromkeys(wanted.values(), pa.string()) | dict.fromkeys(empty, pa.null())
    try:
        table = pa.csv.read_csv(
            pa.py_buffer(block.utf8),
            pa.csv.ReadOptions(use_threads=False, block_size=2**25, column_names=names),
            pa.csv.ParseOptions(delimiter=mark, quote_char=shape.dialect.quoted and '"'),
            pa.csv.ConvertOptions(
                check_utf8=False, column_types=types, include_columns=list(types), null_values=[""]
            ),
        )
    except pa.ArrowInvalid:
        return None
    columns = {role: table[name].chunk(0) for role, name in wanted.items() if len(table)}
    if len(table) != len(block.lines) or not columns:
        return None
    items = columns["item_id"]  # Every table has it, so a row of bare separators shows here.
    return columns if pc.min(pc.binary_length(pc.ascii_trim_whitespace(items))).as_py() else None


def _is_plainly_quoted(utf8: bytes, separator: str) -> bool:
    """Arrow accepts a quote that is never closed, and drops those in `"Bats" Return`."""
    mark = rf"\x{ord(separator):02x}"
    field = rf'"([^"\n]|"")*"| *([^" \n{mark}][^\n{mark}]*)?'
    pattern = rf"\A(?:(?:{field})[{mark}\n])*\z"
    return bool(pc.match_substring_regex(pa.scalar(utf8), pattern).as_py())


def _split_by_row(block: Block, shape: Shape) -> tuple[dict[str, pa.Array], Sequence[int]]:
    text, positions = block.utf8.decode(), shape.layout.positions
    reader = shape.dialect.reader(text, strict=True)
    named, widest = len(shape.layout.names), max(shape.width, len(shape.layout.names))
    columns: dict[str, list[str]] = {role: [] for role in positions}
    numbers, line = [], block.lines.start

    def refusal(problem: str) -> BadData:
        found = text.split("\n")[line - block.lines.start]
        return BadData(f"{shape.origin} line {line}: {quote(found)} {problem}")

    try:
        for row in reader:
            if shape.fields <= len(row) <= widest and not any(row[named:]):
                if "".join(row).strip():
                    numbers.append(line)
                    for role, at in positions.items():
                        columns[role].append(row[at])
            elif "".join(row).strip() not in ("", "```", "\x1a"):
                raise refusal(
                    f"has {len(row)} of {shape.fields} fields. Correct the row, and put quotes "
                    f"around any value that holds the separator, {quote(shape.dialect.separator)}."
                )
            line = block.lines.start + reader.line_num
    except csv.Error:
        raise refusal(
            "has a quote that does not close its field. Correct it, or set files.quoted=false."
        ) from None
    return {role: pa.array(cells, pa.string()) for role, cells in columns.items()}, numbers
