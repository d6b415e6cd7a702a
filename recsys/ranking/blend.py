"""Fitted inputs, and the lists that are made of them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import cast

import numpy as np
from propcache import cached_property

from recsys.compute.arrays import Floats
from recsys.compute.validation import check_number, demand
from recsys.models.content import Content
from recsys.models.contract import Reranker, Scorer
from recsys.models.popular import ItemScores
from recsys.models.reasons import REASONS
from recsys.ranking.groups import Groups
from recsys.ranking.traits import TRAITS, Traits
from recsys.search.closeness import Closeness
from recsys.search.shared import Shared

BLEND = "blend"
SERVED = "recommendations"  # the name of the list that fills that view
AGAIN = "buy_again"


@dataclass(frozen=True)
class FittedInput:
    """A scorer, with those parts of its `Input` that making a list needs."""

    scorer: Scorer
    default_reason: str | None = "taste"
    personal: bool = True
    repels: bool = False
    own_list: bool = True

    tag = "input/1"

    def check(self, items: int) -> None:
        demand(
            hasattr(self.scorer, "embed") and hasattr(self.scorer, "score"), "a scorer is missing"
        )
        demand(self.reason is None or self.reason in REASONS, "a reason is unknown")
        flags = self.personal, self.repels, self.own_list
        demand(all(type(flag) is bool for flag in flags), "an input is incomplete")

    @property
    def reason(self) -> str | None:
        """A user's scorer may state its own."""
        return getattr(self.scorer, "reason", self.default_reason)


@dataclass(frozen=True)
class ListSpec:
    """A user's weights are `weights`, plus each of `shifts` times the user's trait of that name.

    With one weight and no re-ranker, the list is that input's own, with its own scores.
    """

    weights: Mapping[str, float]
    rerankers: tuple[Reranker, ...] = ()
    shifts: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    # An input whose best items are the only candidates, also those that the user has had.
    among: str | None = None
    max_per_group: int | None = None  # in place of that of the blend's groups

    tag = "list/1"

    def check(self, items: int) -> None:
        demand(self.among is None or self.among in self.weights, "a list lacks its candidates")
        check_number(self.max_per_group or 0, 0, 10, whole=True)
        demand(self.shifts.keys() <= set(TRAITS), "a trait is unknown")
        for weights in (self.weights, *self.shifts.values()):
            demand(weights.keys() == self.weights.keys(), "a weight is missing")
            for weight in weights.values():
                check_number(weight, -1e6, 1e6)
        usable = type(self.rerankers) is tuple and all(
            hasattr(r, "rescore") for r in self.rerankers
        )
        demand(usable, "a re-ranker is missing")


@dataclass(frozen=True)
class Blend:
    """One model alone is a blend of one."""

    inputs: Mapping[str, FittedInput]
    models: tuple[str, ...]  # the inputs that the user chose
    popular: ItemScores  # fills short lists
    lists: Mapping[str, ListSpec]
    traits: Traits | None = None  # only where there are times
    groups: Groups | None = None  # once the inputs are fitted

    tag = "blend/1"

    def check(self, items: int) -> None:
        inputs = self.inputs
        named = all(type(n) is str and type(each) is FittedInput for n, each in inputs.items())
        demand(named and type(self.popular) is ItemScores, "an input is missing")
        demand(type(inputs["popular"].scorer) is ItemScores, "the counts of likes are missing")
        demand(self.groups is None or type(self.groups) is Groups, "the groups are missing")
        distinct = type(self.models) is tuple and len(set(self.models)) == len(self.models) > 0
        demand(distinct and inputs.keys() >= set(self.models), "a model is missing")
        for spec in self.lists.values():
            known = type(spec) is ListSpec and inputs.keys() >= spec.weights.keys()
            demand(known and len(spec.weights), "a list lacks an input")
            demand(type(self.traits) is Traits or not spec.shifts, "the traits are missing")
            demand(
                len(spec.weights) == 1 or any(inputs[n].reason for n in spec.weights), "no reason"
            )

    @property
    def name(self) -> str:
        return BLEND if len(self.models) > 1 else self.models[0]

    @property
    def item_vectors(self) -> dict[str, Floats]:
        """Of the models that have any."""
        found = {n: getattr(self.inputs[n].scorer, "item_vectors", None) for n in self.models}
        return {name: vectors for name, vectors in found.items() if vectors is not None}

    def published_vectors(self, placed: Floats | None = None) -> dict[str, Floats]:
        """`item_vectors`, or those of other items whose content is `placed`. Where the main model
        knows nothing of an item, its content stands in."""
        found = self.item_vectors
        if placed is not None:
            found = {n: np.zeros((len(placed), v.shape[1]), np.float32) for n, v in found.items()}
        if self.content and found:
            main = "lfm" if "lfm" in found else next(iter(found))
            guessed = self.content.as_taste(self.content.vectors if placed is None else placed)
            found[main] = np.where(found[main].any(axis=1, keepdims=True), found[main], guessed)
        return found

    @property
    def main_vectors(self) -> Floats | None:
        return main_vectors({name: self.inputs[name].scorer for name in self.models})

    @property
    def content(self) -> Content | None:
        """What places items by what they are; None where the catalogue says nothing."""
        scorer = getattr(self.inputs.get("content"), "scorer", None)
        return scorer if isinstance(scorer, Content) else None

    @cached_property
    def closeness(self) -> Closeness | None:
        vectors, counts = self.main_vectors, self.inputs.get("popular")
        if vectors is None or counts is None:
            return None
        return Closeness(vectors, cast(ItemScores, counts.scorer).scores)

    @cached_property
    def grouping(self) -> Groups:
        """`groups`, or else each item on its own."""
        return self.groups or Groups(np.zeros(len(self.popular.scores), np.int64), 0)

    @cached_property
    def filler(self) -> Shared | None:
        """For the lists that a few groups would fill."""
        return self.groups.filler(self.popular.index) if self.groups else None

    def with_list(self, name: str, spec: ListSpec) -> "Blend":
        return replace(self, lists={**self.lists, name: spec})


def main_vectors(models: Mapping[str, Scorer]) -> Floats | None:
    """The item vectors behind similar items, topics and reasons: `lfm`'s, or else the first."""
    found = (getattr(models.get(name), "item_vectors", None) for name in ("lfm", *models))
    return next((np.asarray(each, np.float32) for each in found if each is not None), None)


def alone(name: str, scorer: Scorer, popular: ItemScores) -> Blend:
    return Blend({name: FittedInput(scorer)}, (name,), popular, {})
