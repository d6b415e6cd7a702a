"""Tells `refresh` which sections have changed. Most minutes none has, so this imports little."""

from recsys.db.store import Store
from recsys.mirroring.opening import read_source
from recsys.mirroring.progress import Progress, read_progress, sections, settings_digest
from recsys.mirroring.source import Relation, Source
from recsys.settings.source import LogTable, SourceTable


def changed_sections(store: Store) -> set[str]:
    """The keys of those whose settings, columns or watched rows are not as they were."""
    settings, section, progress = store.settings, store.settings.source, store.read(read_progress)
    assert section is not None
    by_settings = {known.layout.settings: known for known in progress.values() if known.layout}

    def changed(source: Source, key: str, given: SourceTable) -> bool:
        known, relation = by_settings.get(settings_digest(given)), source.describe(given, key)
        if not (
            known and known.layout and set(known.layout.columns.values()) <= set(relation.types)
        ):
            return True
        return known.digest != watched_digest(source, given, relation, known, section.overlap)

    return read_source(
        settings,
        section.db,
        lambda source: {key for key, given in sections(section) if changed(source, key, given)},
    )


def watched(
    source: Source, given: SourceTable, relation: Relation, known: Progress, overlap: int
) -> Relation | None:
    """The rows that `refresh` mirrors: the newest of a log, and all of any other section."""
    if not isinstance(given, LogTable):
        return relation
    if known.newest_column is None:
        return None
    return source.newest(relation, known.newest_column, known.newest, overlap)


def watched_digest(
    source: Source, given: SourceTable, relation: Relation, known: Progress, overlap: int
) -> str | None:
    if not known.layout or not (rows := watched(source, given, relation, known, overlap)):
        return None
    if known.newest_column and known.newest is None:  # These may be all its rows.
        return str(source.count(rows))
    return source.digest(rows, sorted(set(known.layout.columns.values())))
