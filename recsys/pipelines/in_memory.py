"""`fit`: the same training and the same lists, with no database."""

import logging
from collections.abc import Collection, Iterable, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from recsys.compute.arrays import Ints
from recsys.compute.blocks import threads
from recsys.data.account import distinct_ids
from recsys.data.duplicates import one_per_item, one_per_pair
from recsys.data.ids import as_id_type
from recsys.data.reading import Read, Rows, read_items, read_ratings
from recsys.dataset.assembling import assemble
from recsys.dataset.interactions import Interactions, places_of
from recsys.errors import BadSettings, UnknownId
from recsys.models.contract import HasUserVectors, Model
from recsys.models.reasons import REASONS
from recsys.pipelines.intake.settling import NO_RATINGS, on_scale, settle_scale
from recsys.ranking.blend import SERVED, ListSpec
from recsys.ranking.lists import Lists
from recsys.ranking.recommending import Recommendations, recommend
from recsys.ranking.request import Exclusions, Request
from recsys.ranking.similar_items import similar_items
from recsys.search.shortlist import NO_ITEM
from recsys.settings import Settings
from recsys.training.choosing import choose_inputs
from recsys.training.fitting import Fitted, fit_blend
from recsys.training.trained import SPARE

log = logging.getLogger("recsys")

COLUMNS = ["user_id", "rank", "item_id", "score", "reason", "because_item_id"]


@dataclass(frozen=True, repr=False)
class Recommender:
    ratings: Interactions
    fitted: Fitted
    settings: Settings

    def __repr__(self) -> str:
        models = ", ".join(self.fitted.blend.models)
        return f"<Recommender: {models} on {len(self.ratings):,} ratings>"

    @property
    def metrics(self) -> pd.DataFrame:
        """On the ratings that training held out, as in `run_metrics`."""
        return pd.DataFrame([asdict(metric) for metric in self.fitted.metrics])

    def recommend(
        self,
        users: Iterable[Any] | None = None,
        n: int = 10,
        *,
        model: str | None = None,
        blocked: Collection[Any] = (),
        among: Collection[Any] | None = None,
    ) -> pd.DataFrame:
        """The columns of `recommendations`, for some users or all. Strangers get popular items."""
        history = self.ratings
        if users is not None:
            ids = _as_ids(users)
            rows = places_of(history.users, ids)
            first = history.starts[rows]
            stop = np.where(rows < 0, first, history.starts[rows + 1])
            chosen = history.spans(rows, first, stop)
            history = replace(chosen, users=chosen.users.where(rows >= 0, ids))
        return self._lists(history, n, model, blocked, among)

    def recommend_from(
        self,
        ratings: Rows,
        n: int = 10,
        *,
        model: str | None = None,
        blocked: Collection[Any] = (),
        among: Collection[Any] | None = None,
    ) -> pd.DataFrame:
        """As `refresh` does: for users who have just rated, from their whole history."""
        table = one_per_pair(on_scale(_read(ratings, self.settings).rows, self.ratings.scale))
        history = Interactions.from_table(table, self.ratings.scale).over(self.ratings.items)
        return self._lists(history, n, model, blocked, among)

    def similar_items(self, items: Iterable[Any], n: int = 10) -> pd.DataFrame:
        """The columns of `similar_items`."""
        known = self.ratings.items
        ids = _as_ids(items)
        places = places_of(known, ids)
        if (places < 0).any():
            raise UnknownId(f"There is no item {str(ids[places < 0][0])!r}.")
        blend, nothing = self.fitted.blend, np.zeros(len(known), bool)
        with threads(self.settings.threads):
            near, _ = similar_items(
                blend.main_vectors, self.ratings.like_counts, self.ratings.catalogue,
                blend.popular.index, nothing, _length(n), places,
            )  # fmt: skip
        frame = self._frame("item_id", known[places], near, "similar_item_id")
        return frame.drop(columns="because_item_id")

    def item_vectors(self, model: str = "lfm") -> pd.DataFrame:
        vectors = self.fitted.blend.item_vectors
        if model not in vectors:
            raise UnknownId(f"No model {model!r} with item vectors was fitted.")
        return pd.DataFrame(vectors[model], self.ratings.items.rename("item_id"))

    def user_vectors(self, model: str = "lfm") -> pd.DataFrame:
        scorer = getattr(self.fitted.blend.inputs.get(model), "scorer", None)
        if not isinstance(scorer, HasUserVectors):
            raise UnknownId(f"No model {model!r} with user vectors was fitted.")
        with threads(self.settings.threads):
            blocks = recommend(
                self.fitted.blend, Request(self.ratings, Exclusions.of(self.ratings.items)), 1,
                lambda block: scorer.user_vectors(block.scoring(model).users),
            )  # fmt: skip
            return pd.DataFrame(np.vstack(list(blocks)), self.ratings.users.rename("user_id"))

    def _lists(
        self,
        history: Interactions,
        n: int,
        model: str | None,
        blocked: Collection[Any],
        among: Collection[Any] | None,
    ) -> pd.DataFrame:
        blend = self.fitted.blend
        if model not in (None, blend.name, *blend.models):
            raise UnknownId(f"No model {model!r} was fitted. There are: {', '.join(blend.models)}.")
        if model is not None and model != blend.name:
            blend = blend.with_list(SERVED, ListSpec({model: 1.0}))
        barred = history.items[self._places(blocked)]
        request = Request(
            history, Exclusions.of(history.items, barred, None, self.settings.repeats)
        )
        if among is not None:
            places = self._places(among)
            request = replace(
                request, candidates=np.broadcast_to(places, (history.shape[0], len(places)))
            )

        def take(block: Recommendations) -> pd.DataFrame:
            frame = self._frame("user_id", block.history.users, block.served(SERVED), "item_id")
            return frame[frame["rank"] <= n]

        with threads(self.settings.threads):
            depth = max(_length(n), self.settings.top_n + SPARE)  # the same candidates as in a run
            frames = list(recommend(blend, request, depth, take))
        return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame(columns=COLUMNS)

    def _places(self, items: Collection[Any]) -> Ints:
        """Of those that are known, each once."""
        places = places_of(self.ratings.items, _as_ids(items))
        return np.unique(places[places >= 0])

    def _frame(self, owner: str, owners: pd.Index, lists: Lists, entry: str) -> pd.DataFrame:
        rows, places = real = np.nonzero(lists.items != NO_ITEM)
        items = self.ratings.items
        return pd.DataFrame(
            {
                owner: owners[rows],
                "rank": places + 1,
                entry: items[lists.items[real]],
                "score": lists.scores[real],
                "reason": np.array(REASONS)[lists.reasons[real]],
                "because_item_id": pd.array(items.to_numpy()).take(
                    lists.because[real], allow_fill=True
                ),
            }
        )


def fit(
    ratings: Rows,
    models: Mapping[str, Model] | None = None,
    *,
    items: Rows | None = None,
    settings: Settings | None = None,
) -> Recommender:
    """Train on a frame or file of ratings. `items` adds unrated items, and categories."""
    settings = settings or Settings()
    inputs = choose_inputs(settings, models)
    with threads(settings.threads):
        known = as_interactions(ratings, settings, items)
        return Recommender(known, fit_blend(known, inputs, settings.blend.trending), settings)


def as_interactions(ratings: Rows, settings: Settings, items: Rows | None = None) -> Interactions:
    read = _read(ratings, settings)
    scale = settle_scale(read.counts, settings).scale or NO_RATINGS
    table = on_scale(read.rows, scale)
    listed = table.select(["item_id"])[:0]
    if items is not None:
        listed = read_items(items, settings.files, distinct_ids(table["item_id"])).rows
    if any(pa.types.is_string(rows["item_id"].type) for rows in (table, listed)):
        table, listed = _as_text(table, "item_id"), _as_text(listed, "item_id")
    described = one_per_item(listed).to_pandas()
    described = described.reindex(columns=["item_id", "title", "year", "categories"])
    pairs = described.explode("categories").rename(columns={"categories": "category"})
    return assemble(one_per_pair(table), scale, described, pairs.dropna(subset="category"))


def _read(ratings: Rows, settings: Settings) -> Read:
    """A frame's text ids stay text even if they are all digits, so that results join back to it."""
    read = read_ratings(ratings, settings.files)
    if read.skipped:
        log.warning("Rows that lack an id, left out: %s.", f"{read.skipped:,}")
    for role in ("user_id", "item_id") if isinstance(ratings, pd.DataFrame) else ():
        given = ratings.get(read.taken[role])  # type: ignore[union-attr]
        if given is not None and pd.api.types.is_string_dtype(given):
            read = replace(read, rows=_as_text(read.rows, role))
    return read


def _as_text(rows: pa.Table, column: str) -> pa.Table:
    ids = as_id_type(rows[column], "text", column)
    return rows.set_column(rows.column_names.index(column), column, ids)


def _as_ids(given: Any) -> pd.Index:
    """One id or many. A merge in pandas turns whole numbers into floats, so those turn back."""
    many = given if pd.api.types.is_list_like(given) else [given]
    ids = [int(i) if pd.api.types.is_float(i) and i % 1 == 0 else i for i in many]
    return pd.Index(ids, dtype="int64" if all(map(pd.api.types.is_integer, ids)) else object)


def _length(n: int) -> int:
    if not 1 <= n <= 10_000:
        raise BadSettings(f"n is {n}; it must be from 1 to 10,000.")
    return n
