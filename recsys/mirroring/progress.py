"""What is remembered of each section under `[source]`, from one job to the next."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass

from recsys.db.transaction import Transaction
from recsys.mirroring.source import Mark
from recsys.settings.source import SourceSettings, SourceTable


@dataclass(frozen=True)
class Layout:
    """The columns that a section was read by."""

    settings: str  # a digest of the section
    table: str  # a digest of only its kind, and its table or query
    columns: dict[str, str]  # for each role
    guessed: dict[str, str]  # for each setting that named none; "" if none was found

    @classmethod
    def of(cls, given: SourceTable, columns: dict[str, str], guessed: dict[str, str]) -> "Layout":
        return cls(settings_digest(given), table_digest(given), columns, guessed)


@dataclass(frozen=True)
class Progress:
    row_count: int  # at the last whole mirror
    origin: str  # for messages
    left_out: int  # rows that could not be used
    newest_column: str | None
    newest: Mark | None  # how far that column has been read
    digest: str | None  # of the rows that `refresh` watches
    layout: Layout | None
    in_doubt: bool = False  # whether a first mirror would have stopped at its columns


def read_progress(tx: Transaction) -> dict[str, Progress]:
    found = {}
    for row in tx.sql.execute(tx.tables.mirror_sources.select()):
        layout = row.layout and Layout(**row.layout)
        counted = row.row_count, row.origin, row.left_out
        newest = row.newest_column, json.loads(row.newest)  # SQLite tells 5 from "5"
        found[row.name] = Progress(*counted, *newest, row.digest, layout, bool(row.in_doubt))
    return found


def write_progress(tx: Transaction, progress: Mapping[str, Progress]) -> None:
    table = tx.tables.mirror_sources
    tx.sql.execute(table.delete())
    for name, known in progress.items():
        values = asdict(known) | {"name": name, "newest": json.dumps(known.newest)}
        tx.sql.execute(table.insert().values(values))


def rows_left_out(tx: Transaction) -> dict[str, int]:
    """For each table of the source that has some."""
    counts: dict[str, int] = {}
    for known in read_progress(tx).values():
        if known.left_out:
            counts[known.origin] = counts.get(known.origin, 0) + known.left_out
    return counts


def tables_in_doubt(tx: Transaction) -> list[str]:
    return sorted({known.origin for known in read_progress(tx).values() if known.in_doubt})


def sections(source: SourceSettings) -> Iterator[tuple[str, SourceTable]]:
    """Each with its key in the settings, ratings and events first."""
    for name, logs in (("ratings", source.ratings), ("events", source.events)):
        for number, log in enumerate(logs, 1):
            yield f"source.{name}{f'[{number}]' if len(logs) > 1 else ''}", log
    for name in ("items", "categories", "blocked"):
        if given := getattr(source, name):
            yield f"source.{name}", given


def settings_digest(given: SourceTable) -> str:
    return digest(type(given).__name__, given.model_dump(exclude_defaults=True))


def table_digest(given: SourceTable) -> str:
    return digest(type(given).__name__, given.table, given.query)


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:8]
