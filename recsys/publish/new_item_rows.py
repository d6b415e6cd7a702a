"""A run's new items and their audience, as rows and back."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from recsys.compute.arrays import Floats
from recsys.content.space import DIMENSIONS
from recsys.dataset.columns import blob_column, ids_of
from recsys.db.transaction import Transaction
from recsys.ranking.new_items import MOST_NEW, NewItems, Times


def first_seen(tx: Transaction, ids: pd.Index) -> Times:
    seen = tx.arrivals.first_seen(ids.tolist() if len(ids) <= MOST_NEW else None)
    return np.asarray(pd.Series(seen).reindex(ids, fill_value=0), np.int64)


def offered_rows(new: NewItems) -> tuple[str, pa.Table]:
    columns = {
        "item_id": ids_of(new.ids),
        "since": new.since,
        "vector": _packed(new.vectors),
        "looks": _packed(new.looks),
        "handicap": new.handicaps,
        "group_key": new.groups,
        "untouched": new.untouched,
    }
    return "run_new_items", pa.table(columns)


def read_new_items(tx: Transaction, run_id: int) -> NewItems | None:
    if not (rows := tx.placements.new_items(run_id, MOST_NEW)):
        return None
    ids, since, vectors, looks, handicaps, groups, untouched = zip(*rows, strict=True)
    return NewItems(
        pd.Index(ids),
        np.array(since),
        _unpacked(vectors),
        _unpacked(looks),
        np.array(handicaps, np.float32),
        np.array(groups),
        np.array(untouched, bool),
    )


def audience_rows(users: pd.Index, tastes: Floats) -> tuple[str, pa.Table]:
    """`tastes` are by `Fit.of_users`. A user without any gets no row."""
    rows = pa.table({"user_id": ids_of(users), "vector": _packed(tastes)})
    return "run_audience", rows.filter(tastes.any(axis=1))


def read_audience(tx: Transaction, run_id: int) -> tuple[pd.Index, Floats]:
    rows = tx.placements.audience(run_id)
    return pd.Index([user for user, _ in rows]), _unpacked([vector for _, vector in rows])


def _packed(vectors: Floats) -> pa.Array:
    return blob_column(vectors.astype("<f2"))


def _unpacked(vectors: Sequence[Any]) -> Floats:
    return np.frombuffer(b"".join(vectors), "<f2").reshape(-1, DIMENSIONS).astype(np.float32)
