"""`fit`: the same training and the same lists, with no database."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import asdict, dataclass, replace
from functools import partial
from operator import methodcaller
from typing import Any

import numpy as np
import pandas as pd
from propcache import cached_property

from recsys.compute.arrays import Flags, Ints
from recsys.compute.blocks import threads
from recsys.data.reading import Rows
from recsys.dataset.interactions import Interactions, places_of
from recsys.errors import BadSettings, UnknownId
from recsys.models.contract import HasUserVectors, Model
from recsys.models.reasons import REASONS
from recsys.pages.ordering import Pages
from recsys.pipelines.intake.given import as_histories, as_interactions
from recsys.ranking.blend import AGAIN, SERVED, ListSpec
from recsys.ranking.lists import Lists
from recsys.ranking.new_items import NewItems
from recsys.ranking.new_places import offer_among
from recsys.ranking.recommending import Recommendations, recommend
from recsys.ranking.request import Exclusions, Request
from recsys.ranking.similar_items import similar_items
from recsys.search.shared import Shared
from recsys.search.shortlist import NO_ITEM
from recsys.sessions.learning import FittedLinks, fit_links
from recsys.sessions.suggesting import suggest
from recsys.sessions.together import best_together
from recsys.settings import Settings
from recsys.training.choosing import choose_inputs
from recsys.training.fitting import Fitted, fit_blend
from recsys.training.trained import SPARE

COLUMNS = ["user_id", "rank", "item_id", "score", "reason", "because_item_id"]


@dataclass(frozen=True, repr=False)
class Recommender:
    ratings: Interactions
    fitted: Fitted
    settings: Settings
    links: FittedLinks | None = None

    def __repr__(self) -> str:
        models = ", ".join(self.fitted.blend.models)
        return f"<Recommender: {models} on {len(self.ratings.with_guests):,} rows>"

    @property
    def metrics(self) -> pd.DataFrame:
        """On the ratings that training held out, as in `run_metrics`."""
        metrics = self.fitted.metrics + (self.links.metrics if self.links else [])
        return pd.DataFrame([asdict(metric) for metric in metrics])

    def recommend(
        self,
        users: Iterable[Any] | None = None,
        n: int = 10,
        *,
        model: str | None = None,
        blocked: Collection[Any] = (),
        among: Collection[Any] | None = None,
        category: str | None = None,
    ) -> pd.DataFrame:
        """The columns of `recommendations`, for some users or all. Strangers get popular items."""
        if category is None:
            return self._lists(self._histories(users), n, model, blocked, among)
        places = None if among is None else self._places(among)
        best = partial(self._pages.best_in, category=category, among=places, n=_length(n))
        return self._frames(self._request(self._histories(users), blocked), model, best)

    def rank_items(
        self, user: Any, items: Iterable[Any], *, blocked: Collection[Any] = ()
    ) -> pd.DataFrame:
        """The caller's items in this user's order, as the SQL function says."""
        given = _as_ids(items).dropna()
        places = places_of(self.ratings.items, given)
        known = pd.unique(places[(places >= 0) & ~np.isin(places, self._places(blocked))])
        request = self._request(self._histories([user]), blocked)
        ranked = self._frames(request, None, partial(self._pages.rank, items=known))
        unknown = given[places < 0].difference(_as_ids(blocked), sort=False)
        last = {"item_id": unknown, "score": np.min(ranked["score"].to_numpy(), initial=0)}
        rest = pd.DataFrame({"user_id": request.history.users[0], **last, "reason": "popular"})
        ranked = pd.concat([ranked, rest], ignore_index=True) if len(rest) else ranked
        return ranked.assign(rank=np.arange(len(ranked)) + 1)

    def recommend_from(
        self,
        ratings: Rows | None = None,
        n: int = 10,
        *,
        events: Rows | None = None,
        model: str | None = None,
        blocked: Collection[Any] = (),
        among: Collection[Any] | None = None,
    ) -> pd.DataFrame:
        """As `refresh` does: for users who have just rated, from their whole history."""
        history = as_histories(ratings, events, self.settings, self.ratings)
        return self._lists(history, n, model, blocked, among)

    def buy_again(self, users: Iterable[Any] | None = None, n: int = 10) -> pd.DataFrame:
        """The columns of `buy_again`, for some users or all."""
        if AGAIN not in self.fitted.blend.lists:
            return pd.DataFrame(columns=COLUMNS[:4])
        return self._lists(self._histories(users), n, None, (), None, AGAIN)[COLUMNS[:4]]

    def recommend_for_items(
        self, items: Iterable[Any], n: int = 10, user: Any = None, *, blocked: Collection[Any] = ()
    ) -> pd.DataFrame:
        """What goes with a cart or a visit, given oldest first, as the SQL function says."""
        known, blend = self.ratings.items, self.fitted.blend
        given = places_of(known, _as_ids(items))
        exclusions = Exclusions.of(known, known[self._places(blocked)], None, self.settings.repeats)
        barred, own = exclusions.blocked.copy(), None
        with threads(self.settings.threads):
            if user is not None and len(history := self._histories([user])):
                barred[exclusions.for_users(history).columns] = True
                depth = self.settings.top_n + SPARE
                request = Request(history, exclusions)
                (own,) = recommend(blend, request, depth, self._served(request))
                own = own.first(self.settings.top_n)
            best = suggest(
                given[given >= 0], _length(n), self.links.links if self.links else None,
                lambda some: self._similar(some, self.settings.similar_n, exclusions.blocked),
                own, self._popular(exclusions.blocked), barred, blend.groups,
            )  # fmt: skip
        best.because[exclusions.blocked[best.because]] = NO_ITEM
        return self._frame("user_id", pd.Index([user]), best, "item_id")

    def bought_together(self, items: Iterable[Any], n: int = 10) -> pd.DataFrame:
        """The columns of `bought_together`."""
        places, columns = self._known(items), ["item_id", "rank", "other_item_id", "score"]
        if self.links is None:
            return pd.DataFrame(columns=columns)
        groups = self.fitted.blend.groups
        best = Lists.of(best_together(self.links.together, places, _length(n), groups), "together")
        return self._frame("item_id", self.ratings.items[places], best, "other_item_id")[columns]

    def similar_items(self, items: Iterable[Any], n: int = 10) -> pd.DataFrame:
        """The columns of `similar_items`."""
        known, places = self.ratings.items, self._known(items)
        with threads(self.settings.threads):
            near = self._similar(places, _length(n), np.zeros(len(known), bool))
        frame = self._frame("item_id", known[places], near, "similar_item_id")
        return frame.drop(columns="because_item_id")

    def item_vectors(self, model: str = "lfm") -> pd.DataFrame:
        vectors = self.fitted.blend.published_vectors()
        if model not in vectors:
            raise UnknownId(f"No model {model!r} with item vectors was fitted.")
        return pd.DataFrame(vectors[model], self.ratings.items.rename("item_id"))

    def user_vectors(self, model: str = "lfm") -> pd.DataFrame:
        scorer = getattr(self.fitted.blend.inputs.get(model), "scorer", None)
        if not isinstance(scorer, HasUserVectors):
            raise UnknownId(f"No model {model!r} with user vectors was fitted.")
        if not len(self.ratings.users):  # only guests
            return pd.DataFrame(index=self.ratings.users.rename("user_id"))
        with threads(self.settings.threads):
            blocks = recommend(
                self.fitted.blend, Request(self.ratings, Exclusions.of(self.ratings.items)), 1,
                lambda block: scorer.user_vectors(block.scoring(model).users),
            )  # fmt: skip
            return pd.DataFrame(np.vstack(list(blocks)), self.ratings.users.rename("user_id"))

    @cached_property
    def _pages(self) -> Pages:
        return Pages(self.fitted.blend, self.ratings.catalogue, self.settings.top_n)

    def _histories(self, users: Iterable[Any] | None) -> Interactions:
        """A stranger's is empty."""
        if users is None:
            return self.ratings
        known, ids = self.ratings, _as_ids(users)
        rows = places_of(known.users, ids)
        first = known.starts[rows]
        chosen = replace(known, users=known.users if len(known.users) else ids[:1])
        chosen = chosen.spans(rows, first, np.where(rows < 0, first, known.starts[rows + 1]))
        return replace(chosen, users=chosen.users.where(rows >= 0, ids))

    def _lists(
        self,
        history: Interactions,
        n: int,
        model: str | None,
        blocked: Collection[Any],
        among: Collection[Any] | None,
        name: str = SERVED,
    ) -> pd.DataFrame:
        request = self._request(history, blocked)
        if among is not None:
            places = self._places(among)
            request = replace(
                request, candidates=np.broadcast_to(places, (history.shape[0], len(places)))
            )
        return self._frames(request, model, lambda _, lists: lists.first(n), _length(n), name)

    def _request(self, history: Interactions, blocked: Collection[Any]) -> Request:
        barred = history.items[self._places(blocked)]
        return Request(history, Exclusions.of(history.items, barred, None, self.settings.repeats))

    def _frames(
        self,
        request: Request,
        model: str | None,
        shown: Callable[[Recommendations, Lists], Lists],
        n: int = 0,
        name: str = SERVED,
    ) -> pd.DataFrame:
        """What `shown` makes of each block of users and their lists, which hold n at least."""
        blend = self.fitted.blend
        if model not in (None, blend.name, *blend.models):
            raise UnknownId(f"No model {model!r} was fitted. There are: {', '.join(blend.models)}.")
        if model is not None and model != blend.name:
            blend = blend.with_list(SERVED, ListSpec({model: 1.0}, max_per_group=0))
        as_published = blend is self.fitted.blend and request.candidates is None and name == SERVED
        served = self._served(request) if as_published else methodcaller("served", name)

        def take(block: Recommendations) -> pd.DataFrame:
            lists = shown(block, served(block))
            return self._frame("user_id", block.history.users, lists, "item_id")

        with threads(self.settings.threads):
            depth = max(n, self.settings.top_n + SPARE)  # the same candidates as in a run
            frames = list(recommend(blend, request, depth, take))
        return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame(columns=COLUMNS)

    @cached_property
    def _new_items(self) -> NewItems | None:
        return NewItems.of_run(
            self.fitted.blend, self.ratings, np.zeros(self.ratings.shape[1], int)
        )

    def _served(self, request: Request) -> Callable[[Recommendations], Lists]:
        """What makes a block's lists as a run publishes them, with the places of new items."""
        offer = offer_among(self.fitted.blend, self._new_items, request)
        return offer.served if offer else methodcaller("served", SERVED)

    def _similar(self, places: Ints, n: int, blocked: Flags) -> Lists:
        blend, likes = self.fitted.blend, self.ratings.with_guests.pairs.like_counts
        depth = max(n, self.settings.similar_n + SPARE)  # the same candidates as in a run
        near, _ = similar_items(blend, likes, self.ratings.catalogue, blocked, depth, places)
        return near.first(n)

    def _popular(self, blocked: Flags) -> Shared:
        groups, popular = self.fitted.blend.groups, self.fitted.blend.popular.index
        return groups.popular(popular, blocked) if groups else popular

    def _known(self, items: Iterable[Any]) -> Ints:
        ids = _as_ids(items)
        places = places_of(self.ratings.items, ids)
        if (places < 0).any():
            raise UnknownId(f"There is no item {str(ids[places < 0][0])!r}.")
        return places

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
    ratings: Rows | None = None,
    models: Mapping[str, Model] | None = None,
    *,
    events: Rows | None = None,
    items: Rows | None = None,
    settings: Settings | None = None,
) -> Recommender:
    """Train on frames or files of ratings, events or both. `items` adds items, and categories."""
    settings = settings or Settings()
    inputs = choose_inputs(settings, models)
    with threads(settings.threads):
        known = as_interactions(ratings, settings, items, events)
        fitted = fit_blend(known, inputs, settings)
        return Recommender(known, fitted, settings, fit_links(known, fitted.blend.name))


def _as_ids(given: Any) -> pd.Index:
    """One id or many. A merge in pandas turns whole numbers into floats, so those turn back."""
    many = given if pd.api.types.is_list_like(given) else [given]
    ids = [int(i) if pd.api.types.is_float(i) and i % 1 == 0 else i for i in many]
    return pd.Index(ids, dtype="int64" if all(map(pd.api.types.is_integer, ids)) else object)


def _length(n: int) -> int:
    if not 1 <= n <= 10_000:
        raise BadSettings(f"n is {n}; it must be from 1 to 10,000.")
    return n
