"""What a run keeps in order to make more lists later, and the rows that it makes for users."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from recsys.compute.arrays import Flags
from recsys.dataset.interactions import Interactions
from recsys.db.results import Rows
from recsys.models import packing
from recsys.models.contract import HasUserVectors, HoldsUsers
from recsys.models.user2vec import Pool
from recsys.publish.columns import ids_of, list_columns, vector_column
from recsys.ranking.blend import Blend, Recommendations, recommend
from recsys.ranking.exclusions import Exclusions
from recsys.ranking.lists import Lists
from recsys.scale import Scale

SPARE = 10  # entries past the end of a list, which move up as others are filtered out


@dataclass(frozen=True)
class Serving:
    items: pd.Index
    scale: Scale
    nightly: Blend
    fresh: Blend
    newest: int  # the time of the newest rating that the run trained on
    blocked: Flags  # when the run read them
    top_n: int
    similar_n: int
    repeats: bool

    def rows_for(
        self, blend: Blend, history: Interactions, exclusions: Exclusions
    ) -> Iterator[tuple[Rows, Interactions, Lists]]:
        """For each block of users: its rows, its histories, and the lists that it is shown."""
        items = ids_of(self.items)

        def take(block: Recommendations) -> tuple[Rows, Interactions, Lists]:
            return list(self._rows(block, items)), block.history, block.served.first(self.top_n)

        return recommend(blend, history, exclusions, self.top_n + SPARE, take)

    def _rows(self, block: Recommendations, items: pa.Array) -> Iterator[tuple[str, pa.Table]]:
        users, served = ids_of(block.history.users), block.served

        def keyed(model: str, **columns: pa.Array) -> pa.Table:
            return pa.table({"user_id": users, "model": pa.repeat(model, len(users)), **columns})

        shown = list_columns(
            served.items,
            item_id=(items, served.items),
            score=served.scores,
            reason=served.reasons,
            because_item_id=(items, served.because),
        )
        yield "run_lists", keyed(block.blend.name, **shown)
        neighbours_done = False
        for model in block.blend.models:
            scorer, embedded = block.blend.scorers[model], block.opinion(model).users
            if model != block.blend.name:
                own = block.of(model, self.top_n)
                columns = list_columns(own.items, item_id=(items, own.items), score=own.scores)
                yield "run_lists", keyed(model, **columns)
            if isinstance(scorer, HasUserVectors):
                vectors = vector_column(scorer.user_vectors(embedded))
                yield "run_user_vectors", keyed(model, vector=vectors)
            if isinstance(scorer, Pool) and not neighbours_done:
                near, neighbours_done = embedded.nearest.first(self.similar_n), True
                others = ids_of(scorer.known.ids), near.items
                columns = list_columns(near.items, similar_user_id=others, score=near.scores)
                yield "run_similar_users", pa.table({"user_id": users, **columns})

    def has_just_rated(self, history: Interactions) -> Flags:
        """For each user of a history in which nobody's row is empty."""
        return np.asarray(history.times[history.starts[1:] - 1] > self.newest)


def scrub(stored: bytes, users: Collection[Any]) -> bytes | None:
    """A run's stored models without these users; None if they are not in them."""
    serving: Serving = packing.unpack(stored)
    before = serving.nightly.scorers
    scorers = {n: s.without(users) if isinstance(s, HoldsUsers) else s for n, s in before.items()}
    if all(scorers[name] is scorer for name, scorer in before.items()):
        return None
    nightly, fresh = (replace(blend, scorers=scorers) for blend in (serving.nightly, serving.fresh))
    return packing.pack(replace(serving, nightly=nightly, fresh=fresh))
