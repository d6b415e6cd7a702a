"""CSV and its kin. Arrow reads the regular blocks, and `csv` the others, row by row."""

import csv
import io
import re
from array import array
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from recsys.data.cells import quote
from recsys.data.columns import matches
from recsys.data.headers import HEADER_ROWS, Layout, find_layout, header_row
from recsys.data.parts import Input, Part
from recsys.data.roles import Roles
from recsys.data.unpacking import MAX_LINE, Block, File
from recsys.errors import BadData
from recsys.settings.files import FileSettings

_SEPARATORS = "\t;,|"  # Of those that fit equally well, the first is taken.
_DOUBLED = r"[^\s,;|]+(::).*|[^\t]+(\t\t)[^\t]+(?:\t\t[^\t]+)+"
_STAND_IN = "\x1f"  # for a doubled separator, since both readers split at one character


@dataclass(frozen=True)
class Dialect:
    separator: str
    quoted: bool

    @property
    def mark(self) -> str:
        return _STAND_IN if len(self.separator) > 1 else self.separator

    def reader(self, text: str, strict: bool = False) -> Any:
        return csv.reader(
            io.StringIO(text.replace(self.separator, self.mark)),
            delimiter=self.mark,
            quoting=csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE,
            skipinitialspace=True,
            strict=strict,
        )

    def unpadded(self, text: str) -> str:
        """Removes the spaces around each field, unless they are within its quotes."""
        mark = re.escape(self.separator[0])
        start, end, space = rf"(?<![^\n{mark}])", rf"(?![^\n{mark}])", rf"[^\S\n{mark}]"
        quoted = r'"[^"]*+(?:""[^"]*+)*+"'
        return re.sub(rf"{start}{space}*+({quoted})?|(?<!{space}){space}++{end}", r"\1", text)

    def split(self, line: str) -> list[str]:
        return [cell.strip() for cell in next(self.reader(line), [])]


@dataclass(frozen=True)
class Shape:
    """What each row of a file must look like."""

    origin: str
    dialect: Dialect
    layout: Layout
    header: bytes  # its line, which comes again wherever two files were joined
    fields: int  # how many hold values
    width: int  # how many the first row has, with the empty ones that trailing separators add
    ids: list[str]  # the columns that are likely to hold ids


def delimited_input(file: File, roles: Roles) -> Input:
    csv.field_size_limit(max(csv.field_size_limit(), 4 * MAX_LINE))
    first = next(file.blocks(), Block(b"", range(0))).utf8
    head = [line.decode() for line in first.split(b"\n", HEADER_ROWS)[:HEADER_ROWS]]
    shape = _find_shape(head, roles, file.settings, file.name)

    def parts() -> Iterator[Callable[[], Part]]:
        for at, block in enumerate(file.blocks(shape.dialect.quoted)):
            above = 0 if at else shape.layout.first_row
            block = Block(block.utf8.split(b"\n", above)[-1], block.lines[above:])
            yield partial(_read_block, block, shape)

    named, advice = shape.layout.header is not None, shape.layout.advice
    return Input(parts, file.name, "line", named=named, encoding=file.encoding, advice=advice)


def _find_shape(head: list[str], roles: Roles, settings: FileSettings, origin: str) -> Shape:
    head = ["" if re.match(r'"?sep=.\W*$|```', line) else line for line in head]
    at = header_row([_dialect([line], settings).split(line) for line in head], roles, settings)
    dialect = _dialect([x for x in head if x.strip()] if at is None else [head[at]], settings)
    rows = [dialect.split(line) for line in head]
    layout = find_layout(rows, roles, settings, origin)
    named = len(layout.names)
    fields = max(n for n, name in enumerate(layout.header or layout.names, 1) if name)
    first = next((row for row in rows[layout.first_row :] if any(row)), layout.names)
    width = len(first) if len(first) >= fields and not any(first[named:]) else named
    ids = [name for r in roles if r.required for name in matches(layout.names, r, settings)]
    header = b"" if at is None else head[at].encode()
    return Shape(origin, dialect, layout, header, fields, width, ids or layout.names[:2])


def _dialect(lines: Sequence[str], settings: FileSettings) -> Dialect:
    first = lines[0] if lines else ""
    doubled = re.fullmatch(_DOUBLED, first)
    if not (separator := settings.separator or (doubled and (doubled[1] or doubled[2]))):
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
        block = replace(block, utf8=re.sub(again, b"", block.utf8))
    utf8, dialect = block.utf8, shape.dialect
    part = _read_regular(block, shape) or _read_irregular(utf8.decode(), block.lines, shape)
    if utf8.isascii() and b" " not in utf8 and (dialect.mark == "\t" or b"\t" not in utf8):
        return part
    columns = {name: pc.utf8_trim_whitespace(text) for name, text in part.columns.items()}
    padded = [name for name in shape.ids if columns.get(name) != part.columns.get(name)]
    if padded and dialect.quoted and b'"' in utf8:
        # Spaces within quotes are part of an id. Neither reader says which fields had quotes.
        exact = _read_irregular(dialect.unpadded(utf8.decode()), block.lines, shape)
        columns |= {name: exact.columns[name] for name in padded}
    return Part(columns, part.numbers)


def _read_irregular(text: str, lines: range, shape: Shape) -> Part:
    try:
        return _read_rows(text, lines, shape)
    except BadData:
        if '\\"' in text:  # as MySQL and PHP write a quote within quotes
            text = re.sub(r'\\([\\"])', lambda found: found[1].replace('"', '""'), text)
        elif shape.dialect.separator == "\t" and shape.header and b'"' not in shape.header:
            shape = replace(
                shape, dialect=Dialect("\t", quoted=False)
            )  # as most writers of tabs do
        else:
            raise
    return _read_rows(text, lines, shape)


def _read_regular(block: Block, shape: Shape) -> Part | None:
    """Returns None unless each line is one full row, and Arrow reads it as `csv` would."""
    utf8, mark, names = block.utf8, shape.dialect.mark, shape.layout.names[: shape.width]
    if mark == _STAND_IN:
        utf8 = utf8.replace(shape.dialect.separator.encode(), mark.encode())
    if (shape.dialect.quoted and b'"' in utf8 and not _is_plainly_quoted(utf8, mark)) or (
        mark == " " and b"  " in utf8
    ):
        return None
    types = {str(n): pa.string() if n < len(names) else pa.null() for n in range(shape.width)}
    try:
        table = pa.csv.read_csv(
            pa.py_buffer(utf8),
            pa.csv.ReadOptions(use_threads=False, block_size=2**25, column_names=list(types)),
            pa.csv.ParseOptions(delimiter=mark, quote_char=shape.dialect.quoted and '"'),
            pa.csv.ConvertOptions(check_utf8=False, column_types=types, null_values=[""]),
        )
    except pa.ArrowInvalid:
        return None
    if len(table) != len(block.lines) or not len(table):
        return None
    return Part({name: table[n].chunk(0) for n, name in enumerate(names)}, block.lines)


def _is_plainly_quoted(utf8: bytes, separator: str) -> bool:
    """Arrow accepts a quote that is never closed, and drops those in `"Bats" Return`."""
    mark = rf"\x{ord(separator):02x}"
    field = rf'"([^"\n]|"")*"| *([^" \n{mark}][^\n{mark}]*)?'
    pattern = rf"\A(?:(?:{field})[{mark}\n])*\z"
    return bool(pc.match_substring_regex(pa.scalar(utf8), pattern).as_py())


def _read_rows(text: str, lines: range, shape: Shape) -> Part:
    reader, names = shape.dialect.reader(text, strict=True), shape.layout.names
    rows, numbers, line = [], array("q"), lines.start

    def refusal(problem: str) -> BadData:
        found = text.split("\n")[line - lines.start]
        return BadData(f"{shape.origin} line {line}: {quote(found)} {problem}")

    try:
        for row in reader:
            if "".join(row).strip() not in ("", "```", "\x1a"):
                if any(row[len(names) :]) or not (
                    shape.fields <= len(row) <= max(shape.width, len(names))
                ):
                    raise refusal(
                        f"has {len(row)} of {shape.fields} fields. Correct the row, and put quotes "
                        f"around any value that holds {quote(shape.dialect.separator)}."
                    )
                rows.append(row)
                numbers.append(line)
            line = lines.start + reader.line_num
    except csv.Error:
        raise refusal(
            "has a quote that does not close its field. Correct it, or set files.quoted=false."
        ) from None
    return Part.of(names, rows, numbers)
