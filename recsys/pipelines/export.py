"""`export`: the live run's vectors as a file."""

import re
from os import PathLike
from pathlib import Path
from typing import Literal
from urllib.parse import quote

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from recsys.compute.blocks import map_blocks, threads
from recsys.db.store import open_store
from recsys.db.transaction import Transaction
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

    def read(tx: Transaction) -> pa.Table:
        tx.runs.live()
        if (vectors := tx.lookups.vectors_of(one, model)) is None:
            others = ", ".join(tx.lookups.models_with_vectors(one)) or "none"
            raise UnknownId(
                f"The live run has no {one} vectors of {model!r}. Models with them: {others}."
            )
        return vectors

    with open_store(settings) as store, threads(settings.threads):
        table = store.read(read)
    with written(path) as draft, threads(settings.threads):
        if path.suffix.lower() == ".parquet":
            pyarrow.parquet.write_table(table, draft, use_dictionary=False)
        else:
            _write_text(table, draft)
    return len(table)


def _write_text(table: pa.Table, path: Path) -> None:
    """The format parts fields by spaces, so white space and % in an id are percent-encoded.
    So is a first character that a spreadsheet would take for a formula."""

    def escaped(id_: object) -> str:
        return re.sub(r"[\s%]|^[=+@]", lambda found: quote(found[0]), str(id_))

    def lines(batch: pa.RecordBatch) -> str:
        numbers = pc.binary_join(batch["vector"].cast(pa.list_(pa.string())), " ")
        rows = zip(batch[0].to_pylist(), numbers.to_pylist(), strict=True)
        return "".join(f"{escaped(id_)} {line}\n" for id_, line in rows)

    with path.open("w", encoding="utf-8") as file:
        file.write(f"{len(table)} {len(table['vector'][0])}\n")
        file.writelines(map_blocks(lines, table.to_batches()))
