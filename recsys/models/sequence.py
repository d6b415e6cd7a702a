"""`sequence`: a causal transformer reads a user's last items, and predicts their next ones."""

from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from time import monotonic
from typing import Annotated, Any

import numpy as np
import scipy.sparse as sp
from numpy.random import Generator, default_rng
from numpy.typing import NDArray
from propcache import cached_property
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from recsys.compute.arrays import Flags, Floats, Ints, ranges, starts_of
from recsys.compute.blocks import each_block, entry_blocks, row_blocks, thread_count
from recsys.compute.cancellation import stop_if_cancelled
from recsys.compute.validation import check_array, check_number, demand
from recsys.dataset.interactions import Interactions
from recsys.dataset.kinds import RATING
from recsys.models.content import ByContent
from recsys.models.contract import Indexed, Input, Items
from recsys.search.closeness import Closeness
from recsys.search.dots import Dots
from recsys.search.shortlist import Excluded, Shortlist
from recsys.settings.section import Section

HEADS = 2
MARKS = RATING + 12  # the kinds of event, a row without a rating, and ratings in tenths of the top
GAPS = 18  # none known, and then seconds in powers of 3
AHEAD = (1, 0.5, 0.25)  # what the next items count as targets
LESSON = 2048  # tokens
MOST_THREADS = 8  # each adds a lesson to a step, and larger steps teach less for their size
NEGATIVES = 512
MOST_ITEMS = 50_000  # that get a vector of their own
MOST_CASES = 1500
FIRST_FIT, LAST_FIT = 0.735, 0.245  # of the minutes; the rest is room for the last step and check
RECENT = 20  # entries, among which a like may explain an item
PATIENCE = 3  # checks without a gain


@dataclass(frozen=True)
class Tokens:
    """Entries as the network reads them. All four have one shape."""

    items: Ints
    marks: Ints  # the rating, or the kind of event
    gaps: Ints  # the time since the entry before
    depths: Ints  # how many entries before it are the same user's

    @classmethod
    def of(cls, history: Interactions) -> "Tokens":
        tenths = np.round(10 * np.clip(history.values / np.float32(history.scale.top), 0, 1))
        marks = RATING + np.nan_to_num(tenths + 1).astype(np.int32)
        if history.kinds is not None:
            marks = np.where(history.kinds == RATING, marks, history.kinds)
        depths = history.per_entry(history.sizes) - 1 - history.steps_back()
        before = np.roll(history.times, 1)
        gaps = 1 + np.ceil(np.log1p(history.times - before) / np.log(3)).astype(np.int32)
        gaps = np.minimum(gaps, GAPS - 1) * ((depths > 0) & (before > 0))
        return cls(history.columns, marks, gaps, depths)

    def at(self, entries: NDArray[np.integer]) -> "Tokens":
        return Tokens(*(part[entries] for part in vars(self).values()))


@dataclass(frozen=True)
class Lesson:
    """What one thread learns from in one step. A row may hold several users, one after another."""

    tokens: Tokens  # rows × length
    items: Ints  # rows × (length + AHEAD): the tokens', and those that follow
    shares: Floats  # AHEAD × rows × length: what the item so far ahead counts as a target
    negatives: Ints
    expected: Floats  # how often each negative is drawn in a lesson, on average
    had: Flags  # tokens × negatives: no negative here, as it is the user's past or a target
    random: Generator


class Odds:
    """How much likelier an item is than a middling one, less 1. The blend takes the logarithm of
    a score, and so gets the logit back."""

    def __init__(self, vectors: Floats) -> None:
        self._logits, self.width = Dots(vectors), len(vectors)

    def best(self, query: Floats, excluded: Excluded, n: int) -> Shortlist:
        best = self._logits.best(query, excluded, n)
        return Shortlist(best.items, np.expm1(best.scores.clip(0, 40)))

    def at(self, query: Floats, items: Ints) -> Floats:
        odds: Floats = np.expm1(self._logits.at(query, items).clip(0, 40))
        return odds


@dataclass(frozen=True)
class Network(Indexed):
    """A trained transformer. An item's logit is its vector times a user's state, plus its bias."""

    item_vectors: Floats
    biases: Floats
    weights: Mapping[str, Floats]  # as in `_shapes`
    lessons: int = 0  # how many its last fit took

    tag = "sequence/1"

    def check(self, items: int) -> None:
        check_array(self.item_vectors, items, None)
        check_array(self.biases, items)
        check_array(self.weights["distances"], None, HEADS, None)
        check_number(self.lessons, 0, whole=True)
        (layers, _, length), width = self.weights["distances"].shape, self.item_vectors.shape[1]
        demand(width % HEADS == 0 and length <= 1000, "the network has a wrong size")
        shapes = _shapes(width, layers, length)
        demand(self.weights.keys() == shapes.keys(), "a weight is missing")
        for name, shape in shapes.items():
            check_array(self.weights[name], *shape)

    @property
    def length(self) -> int:
        return int(self.weights["distances"].shape[2])

    @cached_property
    def index(self) -> Odds:
        vectors = np.column_stack([self.item_vectors, self.biases])
        return Odds(vectors - vectors.mean(axis=0))

    @cached_property
    def _closeness(self) -> Closeness:
        return Closeness(self.item_vectors, np.exp(self.biases.clip(max=20)))  # about their counts

    def embed(self, history: Interactions) -> Floats:
        """Users of like length are read together, so that little is padding."""
        from recsys.models.transformer import read

        last = history.newest(self.length + 1)  # the one more gives the first its gap
        tokens, sizes = Tokens.of(last), np.minimum(last.sizes, self.length)
        states = np.zeros((len(sizes), self.item_vectors.shape[1]), np.float32)
        order = np.argsort(sizes)[np.count_nonzero(sizes == 0) :]

        def read_block(block: slice) -> None:
            stop_if_cancelled()
            users = order[block]
            entries = last.starts[users + 1, None] + np.arange(-sizes[users[-1]], 0)
            padded = tokens.at(np.maximum(entries, last.starts[users, None]))
            states[users] = read(self.weights, self.item_vectors, padded)

        each_block(read_block, entry_blocks(starts_of(sizes[order]), LESSON))
        return states

    def query(self, users: Floats) -> Floats:
        return np.column_stack([users, users.any(axis=1)])

    def because(self, history: Interactions, users: Floats, items: Items) -> Items:
        return self._closeness.closest(history.newest(RECENT).likes, items)

    def user_vectors(self, users: Floats) -> Floats:
        return users


class Sequence(Section):
    minutes: PositiveFloat = 4
    """The most that a run spends on training it, with and without the held-out ratings."""
    epochs: PositiveInt = 100
    """The most passes over the ratings."""
    dimensions: Annotated[int, Field(ge=8, le=1024, multiple_of=HEADS)] = 64
    layers: Annotated[int, Field(ge=1, le=16)] = 2
    length: Annotated[int, Field(ge=1, le=1000)] = 128
    """How many of a user's last items it reads."""
    seed: NonNegativeInt = 0

    def fit(self, ratings: Interactions, start: Network | None = None) -> Network:
        """Without `start`, it trains until some users' last items, which it sets aside, are no
        longer predicted better. With it, it goes on for a third as long, on everything."""
        share = FIRST_FIT if start is None else LAST_FIT
        deadline, random = monotonic() + 60 * self.minutes * share, default_rng(self.seed)
        taught, cases = _set_aside(ratings, random) if start is None else (ratings, None)
        epoch = -(-len(taught) // LESSON)
        most = self.epochs * epoch if start is None else max(start.lessons // 3, epoch)
        every = int(np.clip(epoch, 50, 1000)) if cases else most
        first = start or self._untrained(taught, random)
        networks = self._trained(first, taught, most, every, deadline)
        best = next(networks)
        if not cases:
            return best
        least, misses = _log_rank(best, *cases), 0
        for network in networks:
            if (error := _log_rank(network, *cases)) < least:
                best, least, misses = network, error, 0
            elif (misses := misses + 1) == PATIENCE:
                break
        return best

    def _trained(
        self, first: Network, ratings: Interactions, most: int, every: int, deadline: float
    ) -> Iterator[Network]:
        """The network after `every` so many lessons, and at the end. The learning rate falls to 0
        over the second half of the `most` lessons, or of the time if that is ahead."""
        from recsys.models.transformer import Learner

        known = np.argsort(-ratings.rating_counts, kind="stable")[:MOST_ITEMS]
        known = known[ratings.rating_counts[known] > 0]
        content = np.zeros((len(ratings.items), 1), np.float32)
        if ratings.catalogue.says_anything:
            content = ByContent().fit(ratings).vectors
        lessons = _lessons(ratings, known, first.length, default_rng([self.seed, first.lessons]))
        at_once = min(thread_count(), MOST_THREADS, len(ratings) // (100 * LESSON) + 1)
        learner = Learner(first, known, content)
        with ThreadPoolExecutor(at_once) as pool:
            seconds, done, left = max(deadline - monotonic(), 1e-3), 0, 1.0
            while left > 0:
                learner.step(
                    pool.map(learner.gradients, islice(lessons, at_once)), min(2 * left, 1)
                )
                done += at_once
                left = min((deadline - monotonic()) / seconds, 1 - done / most)
                if left <= 0 or done % every < at_once:
                    yield replace(learner.network(), lessons=done)

    def _untrained(self, ratings: Interactions, random: Generator) -> Network:
        """It starts as the popular list, and attends most to the nearest items."""
        counts, shapes = ratings.rating_counts, _shapes(self.dimensions, self.layers, self.length)
        weights: dict[str, Any] = {n: random.normal(0, 0.05, shape) for n, shape in shapes.items()}
        weights["marks"] *= 0
        weights["gaps"] *= 0
        weights["gain"][:] = 0.5
        weights["distances"][:] = -np.outer([1.5, 0.5], np.log1p(np.arange(self.length)))
        vectors = random.normal(0, 0.03, (len(counts), self.dimensions)) * (counts > 0)[:, None]
        return Network(
            vectors.astype(np.float32),
            np.log(counts + 0.5, dtype=np.float32),
            {name: weight.astype(np.float32) for name, weight in weights.items()},
        )


def _shapes(width: int, layers: int, length: int) -> dict[str, tuple[int, ...]]:
    return {
        "marks": (MARKS, width),
        "gaps": (GAPS, width),
        "distances": (layers, HEADS, length),
        "attention": (layers, width, 3 * width),
        "heard": (layers, width, width),
        "gate": (layers, width, 2 * width),
        "up": (layers, width, 2 * width),
        "down": (layers, 2 * width, width),
        "gain": (width,),
    }


def _worth(history: Interactions) -> Floats:
    """What each entry counts as a target. A dislike still shows where its user was looking."""
    return history.warmth.clip(0.1, 1)


def _lessons(
    ratings: Interactions, known: NDArray[np.intp], length: int, random: Generator
) -> Iterator[Callable[[], Lesson]]:
    """Pass after pass, without end. Each is a function that makes a lesson, so that the threads
    share that work too. Items are numbered by their place in `known`."""
    numbers = np.full(len(ratings.items), -1, np.int32)
    numbers[known] = np.arange(len(known))
    chances = ratings.rating_counts[known] ** 0.75
    while True:
        users = random.permutation(len(ratings.users))
        for block in entry_blocks(starts_of(ratings.sizes[users]), 1_000_000):
            some = ratings.rows(users[block])
            some = replace(some, items=ratings.items[known], columns=numbers[some.columns])
            yield from _cut(some.keep(some.columns >= 0), chances / chances.sum(), length, random)


def _cut(
    history: Interactions, chances: NDArray[np.float64], length: int, random: Generator
) -> Iterator[Callable[[], Lesson]]:
    """One pass over histories, laid end to end and cut into rows."""
    count, tokens, following = len(history), Tokens.of(history), history.steps_back()
    # Entries of one time are stored in an order that means nothing, so each pass has another.
    moments = np.cumsum((tokens.depths == 0) | (history.times != np.roll(history.times, 1)))
    order = np.argsort(moments + random.random(count), kind="stable")
    tokens = replace(tokens, items=tokens.items[order], marks=tokens.marks[order])
    worth, owners = _worth(history)[order], history.per_entry(np.arange(len(history.users)))
    steps_left = sp.csr_array((following + 1, tokens.items, history.starts), history.shape)
    edges, ahead = np.cumsum(chances), np.arange(1, len(AHEAD) + 1)[:, None, None]

    def lesson(firsts: NDArray[np.intp], random: Generator) -> Lesson:
        reach = (firsts[:, None] + np.arange(length + len(AHEAD))) % count
        entries = reach[:, :length]
        shares = worth[(entries + ahead) % count] * (ahead <= following[entries])
        shares *= np.array(AHEAD, np.float32)[:, None, None]
        negatives, expected = np.arange(len(chances)), np.ones(len(chances))
        if len(chances) > NEGATIVES:
            draws = (np.arange(NEGATIVES) + random.random(NEGATIVES)) / NEGATIVES
            negatives = np.searchsorted(edges[:-1], draws)
            expected = NEGATIVES * chances[negatives]
        users, places = np.unique(owners[entries].ravel(), return_inverse=True)
        met = steps_left[users][:, negatives].toarray()[places]  # 0 for never
        had = met > np.maximum(following[entries].reshape(-1, 1) - len(AHEAD), 0)
        return Lesson(
            tokens.at(entries), tokens.items[reach], shares,
            negatives.astype(np.int32), expected.astype(np.float32), had, random,
        )  # fmt: skip

    firsts, rows = random.permutation(np.arange(0, count, length)), -(-LESSON // length)
    for some in np.resize(firsts, (-(-len(firsts) // rows), min(rows, len(firsts)))):
        yield partial(lesson, some, *random.spawn(1))


def _set_aside(
    ratings: Interactions, random: Generator
) -> tuple[Interactions, tuple[Interactions, Interactions] | None]:
    """The ratings to train on, and the cases for early stopping: some users' histories, and the
    last few ratings that were cut from those. None if too few users have any to spare."""
    users = np.flatnonzero(ratings.sizes >= 3)
    users = np.sort(random.permutation(users)[: min(MOST_CASES, len(users) // 2)])
    if len(users) < 30:
        return ratings, None
    first, stop = ratings.starts[users], ratings.starts[users + 1]
    cut = stop - np.clip((stop - first) // 8, 1, 5)
    cases = ratings.spans(users, first, cut), ratings.spans(users, cut, stop)
    return ratings.without(ranges(cut, stop - cut)), cases


def _log_rank(network: Network, history: Interactions, wanted: Interactions) -> float:
    """The mean logarithm of the wanted items' ranks: smoother than nDCG, and like it blind to how
    sure the network is."""
    states, ranks = network.embed(history), []
    rivals = np.argsort(-network.biases)[:MOST_ITEMS]
    vectors, biases = network.item_vectors[rivals], network.biases[rivals]
    for block in row_blocks(len(states), 100):
        own, past = wanted.rows(block), history.rows(block)
        logits = states[block] @ vectors.T + biases
        logits[past.matrix(np.ones(len(past)))[:, rivals].nonzero()] = -np.inf
        users = own.per_entry(np.arange(len(logits)))
        reached = np.vecdot(states[block][users], network.item_vectors[own.columns])
        beaten = logits[users] <= (reached + network.biases[own.columns])[:, None]
        ranks.append((~beaten).sum(axis=1))  # so that a network of NaNs ranks last, and not first
    return float(np.average(np.log(np.concatenate(ranks) + 2), weights=_worth(wanted)))


INPUTS = [
    Input(
        "sequence",
        Sequence(),
        prior={"nightly": 0.2, "fresh": 0.5, "taste": 0.1, "random": 0.2},
        reason="next",
        role="model",
        slow=True,
        stores=(Network,),
    )
]
