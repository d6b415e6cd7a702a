"""Gives rows in a run to items that it never trained on: those added since, and the untouched bulk
of a large catalogue. Each is placed by its content, a block at a time."""

import logging
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from recsys.compute.arrays import Floats
from recsys.compute.blocks import row_blocks
from recsys.dataset.catalogue import Catalogue
from recsys.dataset.columns import ids_of, vector_column
from recsys.db import results
from recsys.db.transaction import Transaction
from recsys.progress import stage
from recsys.publish.amending import Amender
from recsys.publish.item_rows import similar_rows
from recsys.publish.profile_rows import new_item_rows
from recsys.ranking.alike_titles import Keys
from recsys.ranking.by_content import nearest_by_content
from recsys.ranking.groups import Groups
from recsys.ranking.likeness import FEWEST_LIKES, MOST_PAIRS
from recsys.ranking.new_items import NewItems
from recsys.ranking.topics import NO_TOPIC, centres
from recsys.search.kmeans import nearest
from recsys.search.shared import Shared
from recsys.training.trained import SPARE, Trained

log = logging.getLogger("recsys")
ITEMS_AT_ONCE = 4096  # in one transaction
FEWEST_NEIGHBOURS = 10_000  # of the run's items that are searched, however many are placed


@dataclass(frozen=True)
class Placed:
    ids: pd.Index
    vectors: Floats  # by content
    looks: Floats  # by which neighbours are found
    groups: Keys

    def rows(self, which: Any) -> "Placed":
        return Placed(*(part[which] for part in vars(self).values()))

    def followed_by(self, more: "Placed") -> "Placed":
        arrays = zip(*([*vars(each).values()][1:] for each in (self, more)), strict=True)
        return Placed(self.ids.append(more.ids), *map(np.concatenate, arrays))


def place(
    amender: Amender,
    trained: Trained,
    ids: Sequence[Any],
    new: NewItems | None,
    blocked: Collection[Any],
) -> Iterator[tuple[Placed, Catalogue]]:
    """Writes the rows of those that the catalogue holds, and yields each block once it is in."""
    store, run_id = amender.store, amender.run_id
    if not (ids := store.read(lambda tx: tx.inputs.by_kinship(ids))):
        return
    counted = store.read(lambda tx: tx.placements.counted(run_id, len(trained.items)))
    placer, categories = _Placer(trained, counted, len(ids), new, blocked), set[str]()
    with stage("Placing items by their content", len(ids)) as placing:
        for block in row_blocks(len(ids), ITEMS_AT_ONCE):
            own = ids[block]
            catalogue = store.read(partial(_catalogue, own))
            placed = placer.placed(catalogue)
            first = store.read(lambda tx: tx.placements.last_position(run_id)) + 1
            _replace(amender, own, [*placer.rows(placed, catalogue, first)], blocked)
            categories.update(catalogue.category_names)
            placing.advance(len(own))
            yield placed, catalogue

    def finish(tx: Transaction) -> None:
        tx.placements.fill_categories(run_id, categories, trained.top_n + SPARE)
        tx.placements.size_topics(run_id)

    if len(ids) > ITEMS_AT_ONCE:
        store.write(lambda tx: tx.results.analyse())
    amender.write(finish, blocked)
    log.info("Items placed by their content: %s.", f"{len(ids):,}")


def _catalogue(ids: Sequence[Any], tx: Transaction) -> Catalogue:
    return Catalogue.of(pd.Index(ids), *tx.inputs.catalogue(ids))


def _replace(
    amender: Amender, ids: Sequence[Any], rows: results.Rows, blocked: Collection[Any]
) -> None:
    batches = results.pack(amender.store, amender.run_id, rows)

    def write(tx: Transaction) -> None:
        for table in {name for name, part in rows if "item_id" in part.column_names}:
            tx.results.delete(amender.run_id, table, "item_id", ids)
        tx.results.add(batches)

    amender.write(write, blocked)


class _Placer:
    """An item's neighbours are sought among the run's items, the new ones and its own block."""

    def __init__(
        self,
        trained: Trained,
        counted: Sequence[Any],
        count: int,
        new: NewItems | None,
        blocked: Collection[Any],
    ) -> None:
        """`count` items are to be placed."""
        self._trained, self._blocked, blend, items = trained, blocked, trained.blend, trained.items
        facts = pd.DataFrame(counted, columns=["item_id", "likes", "topic"], dtype=object)
        facts = facts.set_index(pd.Index(facts["item_id"].tolist())).reindex(items)
        likes, topics = (facts[c].fillna(0).to_numpy(np.int32) for c in ("likes", "topic"))
        self._groups = blend.grouping
        vectors = looks = np.zeros((len(items), 1), np.float32)
        if blend.content:
            vectors, looks = blend.content.vectors, blend.content.looks
        self._centres = centres(vectors, topics * (likes >= FEWEST_LIKES))

        best = blend.popular.index.order[: max(MOST_PAIRS // count, FEWEST_NEIGHBOURS)]
        self._pool, self._likes = (
            Placed(items, vectors, looks, self._groups.keys).rows(best),
            likes[best],
        )
        if new:
            others = Placed(new.ids, new.vectors, new.looks, new.groups)
            self._pool = self._pool.followed_by(others.rows(~new.ids.isin(self._pool.ids)))

    def placed(self, catalogue: Catalogue) -> Placed:
        vectors = looks = np.zeros((len(catalogue), 1), np.float32)
        if content := self._trained.blend.content:
            vectors = content.place(catalogue)
            looks = content.looks_of(catalogue, vectors)
        return Placed(catalogue.titles.index, vectors, looks, self._groups.keys_of(catalogue))

    def rows(
        self, placed: Placed, catalogue: Catalogue, first: int
    ) -> Iterator[tuple[str, pa.Table]]:
        """`first` is their first position in the popular order."""
        ids, blend = ids_of(placed.ids), self._trained.blend
        nothing, topics = (
            np.zeros(len(ids), np.int32),
            nearest(placed.vectors, self._centres),
        )
        columns = {
            "item_id": ids,
            "position": first + np.arange(len(ids)),
            **dict.fromkeys(("popularity", "ratings", "likes", "times_recommended"), nothing),
            "topic_id": pa.array(topics, mask=topics == NO_TOPIC),
            "group_key": pa.array(placed.groups, mask=placed.groups == 0),
        }
        yield "run_items", pa.table(columns)
        yield from new_item_rows(self._trained, ids, catalogue, placed.vectors, first)
        yield "run_similar_items", self._similar_rows(placed)
        for model, own in blend.published_vectors(placed.vectors).items():
            columns = {"model": pa.repeat(model, len(ids)), "vector": vector_column(own)}
            yield "run_item_vectors", pa.table({"item_id": ids, **columns})

    def _similar_rows(self, placed: Placed) -> pa.Table:
        pool = self._pool.rows(~self._pool.ids.isin(placed.ids)).followed_by(placed)
        count = len(pool.ids)
        near = nearest_by_content(
            pool.looks,
            np.pad(self._likes, (0, count - len(self._likes))),
            Shared(np.zeros(count, np.float32)),  # the pool is in the popular order
            Groups(pool.groups, self._groups.most),
            pool.ids.isin(self._blocked),
            np.arange(count - len(placed.ids), count, dtype=np.int32),
            self._trained.similar_n + SPARE,
        )
        return similar_rows(ids_of(placed.ids), near, ids_of(pool.ids))
