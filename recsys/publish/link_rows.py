"""The rows behind `bought_together` and `recommend_for_items`. They name no user or session."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from recsys.compute.arrays import Flags
from recsys.ranking.groups import Groups
from recsys.sessions.learning import FittedLinks
from recsys.sessions.together import first_of


def link_rows(
    fitted: FittedLinks, ids: pa.Array, blocked: Flags, n: int, groups: Groups | None
) -> Iterator[tuple[str, pa.Table]]:
    """`ids` are those of all items, and each gets n that are bought together with it."""
    links = fitted.links
    yield "run_cart_links", _lists(links.links, ids)
    yield "run_bought_together", _lists(first_of(fitted.together, blocked, n, groups), ids)
    weights = links.weights()
    yield "run_cart_weights", pa.table({"steps_back": np.arange(len(weights)), "weight": weights})


def _lists(links: sp.csr_array, ids: pa.Array) -> pa.Table:
    """A row for each item that has any."""
    rows = np.flatnonzero(np.diff(links.indptr))
    starts = np.append(links.indptr[rows], links.nnz).astype(np.int32)
    columns = {"other_item_id": ids.take(links.indices), "score": pa.array(links.data)}
    lists = {name: pa.ListArray.from_arrays(starts, entries) for name, entries in columns.items()}
    return pa.table({"item_id": ids.take(rows), **lists})
