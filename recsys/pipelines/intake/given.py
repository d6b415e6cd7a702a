"""From the frames or files that a caller gives to a data set, with no database between."""

import logging
from dataclasses import replace

import pandas as pd
import pyarrow as pa

from recsys.data.account import distinct_ids
from recsys.data.duplicates import one_per_item, one_per_pair
from recsys.data.ids import as_id_type
from recsys.data.reading import Read, Rows, read_events, read_items, read_ratings
from recsys.dataset.assembling import assemble, histories
from recsys.dataset.interactions import Interactions
from recsys.dataset.scale import Scale
from recsys.errors import BadSettings
from recsys.pipelines.intake.settling import NO_RATINGS, on_scale, settle_scale
from recsys.settings import Settings

log = logging.getLogger("recsys")


def as_interactions(
    ratings: Rows | None, settings: Settings, items: Rows | None = None, events: Rows | None = None
) -> Interactions:
    tables, scale = _tables(ratings, events, settings)
    given = max(_with_like_ids(*tables), key=len)
    listed = given.select(["item_id"])[:0]
    if items is not None:
        listed = read_items(items, settings.files, distinct_ids(given["item_id"])).rows
    rated, happened, listed = _with_like_ids(*tables, listed)
    described = one_per_item(listed).to_pandas()
    pairs = described.reindex(columns=["item_id", "categories"]).explode("categories")
    pairs = pairs.rename(columns={"categories": "category"})
    return assemble(rated, happened, scale, described, pairs.dropna(subset="category"))


def as_histories(
    ratings: Rows | None, events: Rows | None, settings: Settings, known: Interactions
) -> Interactions:
    """On the scale and over the items of `known`."""
    rated, happened = _with_like_ids(*_tables(ratings, events, settings, known.scale)[0])
    return histories(rated, happened, known.scale, known.browsing).over(known.items)


def _tables(
    ratings: Rows | None, events: Rows | None, settings: Settings, scale: Scale | None = None
) -> tuple[tuple[pa.Table, pa.Table], Scale]:
    """Ratings and events as a database gives them, and the scale."""
    if ratings is None and events is None:
        raise BadSettings("Give ratings, events or both.")
    rated = happened = pa.table({"user_id": pa.nulls(0), "item_id": pa.nulls(0)})
    if ratings is not None:
        read = _as_given(read_ratings(ratings, settings.files), ratings)
        scale = scale or settle_scale(read.counts, settings).scale or NO_RATINGS
        rated = one_per_pair(on_scale(read.rows, scale))
    if events is not None:
        happened = _coded(
            _as_given(read_events(events, settings.files, settings.events.kinds), events).rows
        )
    return (rated, happened), scale or NO_RATINGS


def _coded(events: pa.Table) -> pa.Table:
    sessions = events["session_id"].cast(pa.string()).combine_chunks().dictionary_encode()
    return events.append_column("session", sessions.indices.cast(pa.int64()))


def _with_like_ids(*tables: pa.Table) -> list[pa.Table]:
    """Ids are text in all, if they are in any."""
    alike = [*tables]
    for role in ("user_id", "item_id"):
        holders = [
            k
            for k, rows in enumerate(alike)
            if role in rows.column_names and rows[role].null_count < len(rows)
        ]
        if any(pa.types.is_string(alike[k][role].type) for k in holders):
            for k in holders:
                alike[k] = _as_text(alike[k], role)
    return alike


def _as_given(read: Read, rows: Rows) -> Read:
    """A frame's text ids stay text even if they are all digits, so that results join back to it."""
    if read.skipped:
        log.warning("Rows that lack an id, left out: %s.", f"{read.skipped:,}")
    for role in ("user_id", "item_id") if isinstance(rows, pd.DataFrame) else ():
        given = rows.get(read.taken.get(role))  # type: ignore[union-attr]
        if given is not None and pd.api.types.is_string_dtype(given.dropna()):
            read = replace(read, rows=_as_text(read.rows, role))
    return read


def _as_text(rows: pa.Table, column: str) -> pa.Table:
    ids = as_id_type(rows[column], "text", column)
    return rows.set_column(rows.column_names.index(column), column, ids)
