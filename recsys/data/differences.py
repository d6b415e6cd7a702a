"""What two tables of ratings do not have in common."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from recsys.compute.blocks import map_blocks
from recsys.dataset.coded import Coded

ROWS_AT_ONCE = 1 << 19
IDS = ["user_id", "item_id"]


def differences(given: pa.Table, stored: pa.Table) -> tuple[NDArray[np.bool_], pa.Table]:
    """Which rows of `given` are not stored as they are, and the stored pairs that it lacks.

    `given` has some rows, one for each pair, in order. `stored` has dictionary-encoded ids.
    """
    coded = list(map_blocks(lambda name: Coded.of(given[name]).sorted(), IDS))
    users, items = (ids.distinct.combine_chunks() for ids in coded)
    keys = coded[0].places.to_numpy().astype(np.int64)
    keys *= len(items)
    keys += coded[1].places.to_numpy()
    del coded
    values = {n: given[n].cast(stored[n].type).combine_chunks() for n in ("rating", "rated_at")}
    differs = np.ones(len(given), bool)

    def compare(rows: pa.RecordBatch) -> pa.Table:
        user, item = _places_in(users, rows["user_id"]), _places_in(items, rows["item_id"])
        wanted = user * len(items) + item
        at = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
        same = found = (user >= 0) & (item >= 0) & (keys[at] == wanted)
        for name, column in values.items():
            same = same & _equal(column.take(at), rows[name])
        differs[at[same]] = False
        return pa.table(rows.select(IDS).filter(~found))

    nothing = stored.select(IDS).schema.empty_table()
    lacking = map_blocks(compare, filter(len, stored.to_batches(ROWS_AT_ONCE)))
    return differs, pa.concat_tables([nothing, *lacking])


def _places_in(known: pa.Array, ids: pa.DictionaryArray) -> NDArray[np.int64]:
    """−1 for an id that is not there."""
    places = pc.index_in(ids.dictionary, known).fill_null(-1).cast(pa.int64())
    return np.asarray(places.take(ids.indices))


def _equal(these: pa.Array, those: pa.Array) -> NDArray[np.bool_]:
    both_null = pc.and_(these.is_null(), those.is_null())
    return np.asarray(pc.coalesce(pc.equal(these, those), both_null))
