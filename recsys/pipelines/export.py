"""`export`: the live run's vectors as a file."""

import re
from os import PathLike
from pathlib import Path
from typing import Any, Literal
from urllib.parse import quote

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet
import sqlalchemy as sa

from recsys.db import lookups, runs
from recsys.db.store import open_store
from recsys.errors import BadSettings, UnknownId
from recsys.outputs import written
from recsys.settings import Settings


def export(
    settings: Settings, model: str, side: Literal["users", "items"], path: str | PathLike[str]
) -> int:
    """Write word2vec text (`.txt`) or Parquet (`.parquet`). Returns the number of vectors."""
    path, one = Path(path), side.removesuffix("s")
    if path.suffix.lower() not in (".txt", ".parquet") or side not in ("users", "items"):
        raise BadSettings(
            f"Cannot export {side} to {path}: give users or items, and a .txt or .parquet file."
        )

    def read(connection: sa.Connection) -> tuple[list[Any], list[list[float]]]:
        runs.live(store, connection)
        ids, vectors = lookups.vectors_of(store, connection, one, model)
        if not ids:
            others = ", ".join(lookups.models_with_vectors(store, connection, one)) or "none"
            raise UnknownId(
                f"The live run has no {one} vectors of {model!r}. Models with them: {others}."
            )
        return ids, vectors

    with open_store(settings) as store:
        ids, vectors = store.db.read(read)
    table = pa.table({f"{one}_id": ids, "vector": pa.array(vectors, pa.list_(pa.float32()))})
    with written(path) as draft:
        if path.suffix.lower() == ".parquet":
            pyarrow.parquet.write_table(table, draft)
        else:
            _write_text(table, draft)
    return len(table)


def _write_text(table: pa.Table, path: Path) -> None:
    """The format parts fields by spaces, so white space and % in an id are percent-encoded.
    So is a first character that a spreadsheet would take for a formula."""
    with path.open("w", encoding="utf-8") as file:
        file.write(f"{len(table)} {len(table['vector'][0])}\n")
        for batch in table.to_batches(10_000):
            numbers = pc.binary_join(batch["vector"].cast(pa.list_(pa.string())), " ")
            for id_, line in zip(batch[0].to_pylist(), numbers.to_pylist(), strict=True):
                if isinstance(id_, str):
                    id_ = re.sub(r"[\s%]|^[=+@]", lambda found: quote(found[0]), id_)
                file.write(f"{id_} {line}\n")
