"""JSON Lines: one object on each line."""

import json
from typing import Any

import pyarrow as pa

from recsys.data.cells import EDGE, Cells, join_parts, quote, text_part
from recsys.data.columns import MAX_COLUMNS, Roles, by_name
from recsys.data.text import Block, blocks
from recsys.data.unpack import Source, refusing_damage
from recsys.errors import BadData
from recsys.settings.files import FileSettings

# Numbers stay as they were written, so that no long id passes through a float.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str)


def json_cells(source: Source, roles: Roles, settings: FileSettings) -> Cells:
    keys: dict[str, Any] = {}
    headers: dict[str, str] = {}
    parts = []
    for block in blocks(source, settings):
        records = _records(block, source.name)
        if not records:
            continue
        for record in records.values():
            keys.update(record)  # Writers may leave out the keys whose values are null.
        if len(names := list(keys)) > MAX_COLUMNS:
            raise BadData(
                f"{source.name} has over {MAX_COLUMNS:,} keys. Write one row on each line."
            )
        found = {
            role: names[at] for role, at in by_name(names, roles, settings, source.name).items()
        }
        if headers.items() - found.items():
            raise BadData(f"{source.name} changes keys near line {block.lines[0]}. Use one set.")
        headers = found
        with refusing_damage(source.name):
            columns = {
                role: pa.array([_as_text(r.get(key), role) for r in records.values()], pa.string())
                for role, key in headers.items()
            }
        parts.append(text_part(columns, list(records)))
    return join_parts(parts, headers, source.name, "line")


def _records(block: Block, origin: str) -> dict[int, dict[str, Any]]:
    records = {}
    for number, line in zip(block.lines, block.utf8.decode().split("\n"), strict=False):
        if not (line := line.strip()) or line.startswith(("```", "#", "//")):
            continue
        try:
            record = _DECODER.decode(line.removesuffix(","))
        except (ValueError, RecursionError):
            record = None
        if not isinstance(record, dict):
            raise BadData(
                f"{origin} line {number}: {quote(line)} is not a JSON object. Write one whole "
                "object on each line; jq -c '.[]' does that for an array."
            )
        records[number] = record
    return records


def _as_text(value: object, role: str) -> str | None:
    if isinstance(value, str) and role.endswith("_id") and value != value.strip():
        return f"{EDGE}{value}{EDGE}"
    if value is None or isinstance(value, str):
        return value
    return json.dumps(value, ensure_ascii=False)
