"""The rows behind `rank_items`, and `recommend` within a category."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from recsys.compute.arrays import Floats
from recsys.dataset.catalogue import Catalogue
from recsys.dataset.columns import blob_column, ids_of, list_columns
from recsys.pages.cells import Cells
from recsys.pages.profiles import PARTS, ItemProfiles, UserProfiles
from recsys.pages.profiling import Profiler
from recsys.ranking.blend import SERVED
from recsys.ranking.recommending import Recommendations
from recsys.training.trained import Trained


def user_profile_rows(profiler: Profiler, block: Recommendations) -> pa.Table:
    """A user of whom the list knows nothing gets no row, and so the popular order."""
    users = profiler.users(block)
    links, most = users.links, block.blend.lists[SERVED].max_per_group
    columns = {
        "user_id": ids_of(block.history.users),
        **_vector_columns(users),
        **{f"{part}_weight": users.weights[:, place] for place, part in enumerate(PARTS)},
        "max_per_group": pa.repeat(pa.scalar(most, pa.int32()), len(users.base)),
        "terms_scale": users.terms.scale,
        "terms_base": users.base,
        "terms": blob_column(users.terms.codes),
        **list_columns(links.items, link_rows=links.items, link_weights=links.scores),
    }
    return pa.table(columns).filter(users.personal)


def item_profile_rows(trained: Trained, catalogue: Catalogue) -> Iterator[tuple[str, pa.Table]]:
    profiler, ids = trained.profiler, ids_of(trained.items)
    yield from _rows(ids, profiler.items, catalogue, trained.blend.popular.scores, 1)
    links = profiler.links
    columns = {
        "link_row": np.arange(links.shape[0]),
        "by_words": profiler.by_words,
        "other_item_id": _id_lists(links, ids),
        "score": pa.ListArray.from_arrays(links.indptr.astype(np.int32), links.data),
    }
    yield "run_profile_links", pa.table(columns).filter(np.diff(links.indptr) > 0)


def new_item_rows(
    trained: Trained, ids: pa.Array, catalogue: Catalogue, placed: Floats, first: int
) -> Iterator[tuple[str, pa.Table]]:
    """Of items that the run never saw, from their content and their first popular position."""
    profiles = trained.profiler.new_items(len(ids), placed)
    return _rows(ids, profiles, catalogue, np.zeros(len(ids), np.float32), first)


def _rows(
    ids: pa.Array, items: ItemProfiles, catalogue: Catalogue, popularity: Floats, first: int
) -> Iterator[tuple[str, pa.Table]]:
    columns = {
        "item_id": ids,
        **_vector_columns(items),
        "terms": blob_column(items.terms),
    }
    yield "run_item_profiles", pa.table(columns)
    cells = Cells.of(items, catalogue.categories, popularity)
    columns = {
        "category": pa.array(catalogue.category_names[cells.categories].tolist(), pa.string()),
        "cell": first + cells.members.indices[cells.members.indptr[:-1]],
        **_vector_columns(cells.means),
        "terms": blob_column(cells.means.terms),
        "member_item_id": _id_lists(cells.members, ids),
    }
    yield "run_cells", pa.table(columns)


def _vector_columns(profiles: ItemProfiles | UserProfiles) -> dict[str, pa.Array]:
    """A vector of zeros is stored as no bytes."""
    columns = dict[str, pa.Array]()
    for name, vectors in ("taste", profiles.taste), ("content", profiles.content):
        codes = blob_column(vectors.codes)
        columns |= {
            f"{name}_scale": pa.array(vectors.scale),
            f"{name}_bias": pa.array(vectors.bias),
            name: pc.if_else(vectors.scale > 0, codes, b""),
        }
    return columns


def _id_lists(matrix: sp.csr_array, ids: pa.Array) -> pa.Array:
    """The ids of each row's columns."""
    return pa.ListArray.from_arrays(matrix.indptr.astype(np.int32), ids.take(matrix.indices))
