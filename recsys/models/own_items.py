"""The items that a user has bought, put in a cart or viewed, by how often and how lately."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp
from propcache import cached_property

from recsys.compute.arrays import Floats, Ints, Seconds
from recsys.compute.kernels import kernel
from recsys.compute.validation import check_array, check_number
from recsys.dataset.interactions import Interactions
from recsys.dataset.kinds import CART, PURCHASE, RATING, VIEW
from recsys.dataset.logs import Kinds
from recsys.models.contract import Indexed, Input
from recsys.search.sums import Sums

PAUSE = 3600  # seconds, after which the next event begins another visit
PULL = 5  # purchases, with which an item's rate is the mean of its own and that of all items


@dataclass(frozen=True)
class Counts(Indexed):
    kind: int
    half_life: float  # in the user's visits with an event of this kind
    factors: Floats  # for each item

    tag = "counts/1"

    def check(self, items: int) -> None:
        check_number(self.kind, 0, RATING, whole=True)
        check_number(self.half_life, 0.01)
        check_array(self.factors, items)

    @cached_property
    def index(self) -> Sums:
        return Sums(sp.diags_array(self.factors, format="csr"))

    def embed(self, history: Interactions) -> sp.csr_array:
        log = history.log
        if log.kinds is None:
            return sp.csr_array(history.shape, dtype=np.float32)
        rows = log.starts, log.columns, log.kinds, log.times
        parts = _faded(*rows, self.kind, 0.5 ** (1 / self.half_life), len(self.factors))
        return sp.csr_array(parts, history.shape)


@dataclass(frozen=True)
class OwnItems:
    kind: int
    half_life: float
    by_rate: bool = False  # times the share of an item's purchases that are not a user's first

    def fit(self, ratings: Interactions, start: Any = None) -> Counts:
        factors = np.ones(len(ratings.items), np.float32)
        if self.by_rate:
            bought = Counts(self.kind, 1e9, factors).embed(ratings)
            visits, buyers = bought.sum(axis=0), np.bincount(bought.indices, minlength=len(factors))
            usual = 1 - buyers.sum() / (visits.sum() + 1)
            factors[:] = (visits - buyers + PULL * usual) / (visits + PULL)
        return Counts(self.kind, self.half_life, factors)


@kernel
def _faded(
    starts: Ints, columns: Ints, kinds: Kinds, times: Seconds, kind: int, fading: float, items: int
) -> tuple[Floats, Ints, Ints]:
    """A sparse matrix of the visits in which each user had such an event with each item, each
    times `fading` for every later visit."""
    edges, found = np.zeros(len(starts), np.int32), np.empty(len(columns), np.int32)
    sums, places, visits = (
        np.empty(len(columns), np.float32),
        np.full(items, -1),
        np.zeros(items, np.int64),
    )
    count = visit = 0
    for user in range(len(starts) - 1):
        weight, later = 1 / fading, np.int64(2**40)
        for k in range(starts[user + 1] - 1, starts[user] - 1, -1):
            if kinds[k] == kind:
                if later - times[k] > PAUSE or times[k] == 0:
                    weight, visit = max(weight * fading, 1e-6), visit + 1
                item, later = columns[k], np.int64(times[k])
                if places[item] < edges[user]:
                    places[item], found[count], sums[count] = count, item, 0
                    count += 1
                sums[places[item]] += weight * (visits[item] != visit)
                visits[item] = visit
        edges[user + 1] = count
    return sums[:count], found[:count], edges


def _input(name: str, model: OwnItems, prior: dict[str, float], **more: Any) -> Input:
    def needs(ratings: Interactions) -> bool:
        return ratings.log.kinds is not None and bool((ratings.log.kinds == model.kind).any())

    return Input(name, model, prior, reason="again", needs=needs, stores=(Counts,), **more)


def _always(weight: float) -> dict[str, float]:
    return dict.fromkeys(("nightly", "fresh", "taste", "random", "again"), weight)


_bought = partial(_input, repeats=True)
INPUTS = [
    _bought("again", OwnItems(PURCHASE, 30), _always(0.7)),
    _bought("again-lately", OwnItems(PURCHASE, 4), _always(0.4)),
    _bought("again-last", OwnItems(PURCHASE, 0.7), _always(0.05)),
    _bought("again-rate", OwnItems(PURCHASE, 30, by_rate=True), _always(0.3)),
    _input("carted", OwnItems(CART, 3), {"nightly": 0.6, "fresh": 1.0, "random": 0.6}),
    _input("viewed", OwnItems(VIEW, 3), {"nightly": 0.2, "fresh": 0.4, "random": 0.2}),
]
