"""JSON Lines and JSON arrays. Arrow reads the regular blocks, and `json` the others."""

import json
import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from recsys.data.cells import quote, spelled
from recsys.data.frames import flattened
from recsys.data.headers import column_names
from recsys.data.parts import Input, Part
from recsys.data.unpacking import Block, File, refusing_damage
from recsys.errors import BadData

OBJECTS_AT_ONCE = 20_000
_REMARK = r"(?:```|#|//).*\n"
START = re.compile(rf'(?:\s*{_REMARK})*[\s\[]*\{{\s*"')
_LINE_BY_LINE = re.compile(rf"(?:\s*{_REMARK})*\s*\{{.*\}},?\s*(\n|$)")
_BETWEEN = re.compile(rf"(?:[\s,\[\]\ufeff]|{_REMARK})*+")
# Numbers stay as they were written, so that no long id passes through a float.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str)


def json_input(file: File, head: str) -> Input:
    def parts() -> Iterator[Callable[[], Part]]:
        if _LINE_BY_LINE.match(head):
            yield from (partial(_read_block, block, file.name) for block in file.blocks())
        else:  # An object may span lines, and an array may be one line.
            text = b"".join(block.utf8 for block in file.blocks(longest=file.size)).decode()
            objects = _objects(text, 1, file.name)
            while some := list(islice(objects, OBJECTS_AT_ONCE)):
                yield partial(_as_part, some, file.name)

    return Input(parts, file.name, "line", encoding=file.encoding)


def _read_block(block: Block, origin: str) -> Part:
    return _read_regular(block) or _as_part(
        list(_objects(block.utf8.decode(), block.lines.start, origin)), origin
    )


def _read_regular(block: Block) -> Part | None:
    """Returns None unless each line is one object, each key has one type, and nothing is lost."""
    try:
        # Unless told that it is text, Arrow reads a time, and drops its zone.
        first = json.loads(block.utf8[: block.utf8.index(b"\n")])
        table = pa.json.read_json(
            pa.py_buffer(block.utf8),
            pa.json.ReadOptions(use_threads=False, block_size=2**25),
            pa.json.ParseOptions(explicit_schema=pa.schema(_texts_in(first))),
        )
    except (ValueError, AttributeError, RecursionError):
        return None
    table = table.select(list(dict.fromkeys([*first, *table.column_names])))  # as in the file
    columns = {name: values.combine_chunks() for name, values in flattened(table).items()}
    for values in columns.values():
        rounded = pa.types.is_floating(values.type) and pc.max(pc.abs(values)).as_py() >= 1e15
        if rounded or pa.types.is_timestamp(values.type):
            return None
    return Part(columns, block.lines) if len(table) == len(block.lines) else None


def _texts_in(record: dict[str, Any]) -> list[tuple[str, pa.DataType]]:
    return [
        (key, pa.string() if isinstance(value, str) else pa.struct(_texts_in(value)))
        for key, value in record.items()
        if isinstance(value, str | dict)
    ]


def _objects(text: str, line: int, origin: str) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yields the number of each object's first line, and its fields as text."""
    start = end = 0
    while (found := _BETWEEN.match(text, end)) and found.end() < len(text):
        line, start = line + text.count("\n", start, found.end()), found.end()
        try:
            record, end = _DECODER.raw_decode(text, start)
            yield line, dict(_leaves(record))
        except (ValueError, AttributeError, RecursionError):
            shown = quote(text[start : start + 100].partition("\n")[0])
            raise BadData(
                f"{origin} line {line}: {shown} is not a JSON object. Correct it."
            ) from None


def _leaves(record: dict[str, Any], path: str = "") -> Iterator[tuple[str, str | None]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _leaves(value, f"{path}{key}.")
        else:
            yield path + key, spelled(value)


def _as_part(objects: list[tuple[int, dict[str, Any]]], origin: str) -> Part:
    keys = list({key: None for _, record in objects for key in record})  # Nulls may be left out.
    names = column_names(keys, origin)
    with refusing_damage(origin):
        rows = [list(map(record.get, keys)) for _, record in objects]
        return Part.of(names, rows, [line for line, _ in objects])
