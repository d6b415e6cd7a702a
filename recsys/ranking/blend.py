"""Fitted inputs, and the lists that are made of them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Protocol

from recsys.compute.arrays import Floats, Ints
from recsys.dataset.interactions import Interactions
from recsys.models.checks import check_number, demand
from recsys.models.contract import Scorer
from recsys.models.popular import ItemScores
from recsys.models.reasons import REASONS

BLEND = "blend"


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


class Reranker(Protocol):
    def rescore(self, history: Interactions, items: Ints, scores: Floats, n: int) -> Floats:
        """New scores for users × k candidates, of which the best n are listed. −∞ stays so."""


@dataclass(frozen=True)
class ListSpec:
    """With one weight, the list is that input's own, with its own scores."""

    weights: Mapping[str, float]
    rerankers: tuple[Reranker, ...] = ()

    tag = "list/1"

    def check(self, items: int) -> None:
        for weight in self.weights.values():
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

    tag = "blend/1"

    def check(self, items: int) -> None:
        inputs = self.inputs
        named = all(type(n) is str and type(each) is FittedInput for n, each in inputs.items())
        demand(named and type(self.popular) is ItemScores, "an input is missing")
        distinct = type(self.models) is tuple and len(set(self.models)) == len(self.models) > 0
        demand(distinct and inputs.keys() >= set(self.models), "a model is missing")
        for spec in self.lists.values():
            known = type(spec) is ListSpec and inputs.keys() >= spec.weights.keys()
            demand(known and len(spec.weights), "a list lacks an input")
            demand(
                len(spec.weights) == 1 or any(inputs[n].reason for n in spec.weights), "no reason"
            )

    @property
    def name(self) -> str:
        return BLEND if len(self.models) > 1 else self.models[0]

    def with_list(self, name: str, spec: ListSpec) -> "Blend":
        return replace(self, lists={**self.lists, name: spec})


def alone(name: str, scorer: Scorer, popular: ItemScores) -> Blend:
    return Blend({name: FittedInput(scorer)}, (name,), popular, {})
