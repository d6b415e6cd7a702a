"""Distils a blend into profiles. docs/models.md gives the method.

The blend adds up `weight × log(1 + strength)` over its inputs. A profile keeps one such part for
each kind of input, as in `PARTS`. Inputs of one kind share their part.
"""

from typing import Any

import numpy as np
import scipy.sparse as sp
from propcache import cached_property

from recsys.compute.arrays import Floats
from recsys.models.content import Content
from recsys.models.contract import Indexed
from recsys.models.next_item import Chain
from recsys.models.popular import ItemScores
from recsys.pages import profiles
from recsys.pages.profiles import Bytes, ItemProfiles, UserProfiles, Vectors, heaviest
from recsys.ranking.blend import SERVED, Blend
from recsys.ranking.candidates import PAR, SOFTNESS, feature_of
from recsys.ranking.recommending import Recommendations
from recsys.search.dots import Dots
from recsys.search.shortlist import NO_ITEM, Shortlist
from recsys.search.sparse_products import scaled, strongest

# An item with this many likes keeps this many links. Many users' profiles name a popular one.
ITEM_LINKS = {0: 10, 5: 30, 20: 80}
USER_LINKS = 12  # the most rows of the table of links in a user's profile
LEAST_CONTENT = 0.02  # its weight in any list, so that untouched items have an order
LEAST_POPULAR = 0.02  # likewise for items of which nothing else is known
FAME = 0.2  # in its place, for a model without vectors to carry the popularity in its scores
USUAL_COSINE = 0.5  # of a user's content and that of their 20th best item
STAND_IN = 0.8  # of an input's weight, for the vector that points at its best items
# The weights of some users for an input, and their queries, scaled to give strengths.
Share = tuple[Floats, Any]


class Profiler:
    """Its profiles depend on the blend's inputs alone, so those of different jobs fit together."""

    def __init__(self, blend: Blend) -> None:
        self.blend, self.count = blend, len(blend.popular.scores)
        self._scorers: dict[str, Any] = {name: each.scorer for name, each in blend.inputs.items()}
        self._content = blend.content
        self._terms = [n for n, s in self._scorers.items() if isinstance(s, ItemScores)]
        del self._terms[profiles.TERMS :]
        chains = [each for each in blend.inputs.values() if isinstance(each.scorer, Chain)]
        tables = {id(each.scorer.links): each for each in chains}.values()  # type: ignore
        self._tables: list[sp.csr_array] = [each.scorer.links for each in tables]  # type: ignore
        # For each row of `links`.
        self.by_words = np.repeat(
            [*(each.reason == "content" for each in tables), False], self.count
        )

    @cached_property
    def items(self) -> ItemProfiles:
        return _item_profiles(self._taste_vectors, self._content_vectors, self._term_codes[0])

    def new_items(self, count: int, placed: Floats) -> ItemProfiles:
        """Of items that the blend never saw. `placed` are their content vectors."""
        nothing = np.empty((count, 0), np.float32)
        content = nothing if self._content is None else placed
        likes = self._scorers["popular"].scores
        usual = np.median(self._term_codes[0][likes == likes.min()], axis=0).astype(np.uint8)
        return _item_profiles(nothing, content, np.tile(usual, (count, 1)))

    @cached_property
    def links(self) -> sp.csr_array:
        """The tables of all chains, one below the other."""
        none = sp.csr_array((self.count, self.count), dtype=np.float32)
        tables = sp.vstack([*self._tables, none], "csr")
        tiers = np.digitize(self._scorers["popular"].scores, [*ITEM_LINKS]) - 1
        depths = np.tile(np.array([*ITEM_LINKS.values()], np.int32)[tiers], len(self._tables) + 1)
        return strongest(
            sp.eye_array(len(depths), dtype=np.float32), tables, depths, of_items=False
        )

    def users(self, block: Recommendations) -> UserProfiles:
        """Under the weights of the block's served list."""
        spec, count = block.blend.lists[SERVED], len(block.history.users)
        shares: dict[str, list[Share]] = {part: [] for part in profiles.PARTS}
        terms = np.zeros((count, profiles.TERMS), np.float32)
        for name, weights in zip(spec.weights, block.weights(spec).T, strict=True):
            if name in self._terms:
                terms[:, self._terms.index(name)] = weights
            elif found := self._query(block, name):
                shares[found[0]].append((weights * found[2], found[1]))
        if len(spec.weights) == 1:
            terms[:, self._terms.index("popular")] += LEAST_POPULAR if self._taste_index else FAME
        if self._content is not None and any(self.blend.inputs[n].personal for n in spec.weights):
            shares["content"].append(self._least_content(block, shares["content"]))
        widths = self._taste_vectors.shape[1], self._content_vectors.shape[1]
        empty = [np.zeros((count, width), np.float32) for width in widths]
        empty += [sp.csr_array((count, len(self.by_words)), dtype=np.float32)] * 2
        weights, (taste, content, links, words) = zip(
            *map(_merged, shares.values(), empty), strict=True
        )
        chosen = heaviest(_times(links, weights[2]) + _times(words, weights[3]), USER_LINKS)
        own = np.where(self.by_words[chosen.items], weights[3][:, None], weights[2][:, None])
        chosen.scores[:] *= _inverse(own)
        return UserProfiles(
            Vectors.of(taste, profiles.TASTE),
            Vectors.of(content, profiles.CONTENT),
            Vectors.of(terms * self._term_codes[1], profiles.TERMS),
            terms @ self._term_codes[2],
            chosen,
            np.column_stack(weights),
        )

    def _query(self, block: Recommendations, name: str) -> tuple[str, Any, float] | None:
        """The input's part, its query, and the share of its weight that it keeps."""
        scoring, scorer = block.scoring(name), self._scorers[name]
        if not scoring.input.personal or not scoring.input.reason:
            return None
        index = scorer.index if isinstance(scorer, Indexed) else None
        if isinstance(scorer, Content):
            part, query = "content", scoring.query
        elif isinstance(scorer, Chain):
            first = self.count * [id(table) for table in self._tables].index(id(scorer.links))
            own, part = scoring.query, "words" if self.by_words[first] else "links"
            shape = own.shape[0], len(self.by_words)
            query = sp.csr_array((own.data, own.indices + first, own.indptr), shape)
        elif index is not None and index is self._taste_index:
            part, query = "taste", scoring.query[:, self._taste_columns]
        elif scoring.input.reason in ("again", "category"):
            return None
        elif self._taste_vectors.size:
            return "taste", _toward(scoring.best, self._taste_vectors), STAND_IN
        else:
            return "content", _toward(scoring.best, self._content_vectors), STAND_IN
        return part, _times(query, _inverse(scoring.unit(PAR)[:, 0])), 1

    def _least_content(self, block: Recommendations, shares: list[Share]) -> Share:
        """What brings the weight of the user's content up to its least."""
        query = block.by_content / np.float32(USUAL_COSINE)
        weights = sum((own for own, _ in shares), np.zeros(len(query), np.float32))
        standing_in = shares and not self._taste_vectors.size  # alone, that is a rough guide
        return (weights if standing_in else LEAST_CONTENT - weights).clip(min=0), query

    @cached_property
    def _taste_index(self) -> Dots | None:
        models = sorted(self.blend.models, key=lambda name: name != "lfm")
        indexes = (getattr(self._scorers[name], "index", None) for name in models)
        return next((index for index in indexes if isinstance(index, Dots)), None)

    @cached_property
    def _taste_columns(self) -> Any:
        return _strongest_columns(self._all_taste, profiles.TASTE)

    @property
    def _all_taste(self) -> Floats:
        vectors = self._taste_index.vectors if self._taste_index else self.blend.main_vectors
        return np.empty((self.count, 0), np.float32) if vectors is None else vectors

    @property
    def _content_vectors(self) -> Floats:
        nothing = np.empty((self.count, 0), np.float32)
        return nothing if self._content is None else self._content.vectors

    @cached_property
    def _taste_vectors(self) -> Floats:
        return self._all_taste[:, self._taste_columns]

    @cached_property
    def _term_codes(self) -> tuple[Bytes, Floats, Floats]:
        """items × TERMS, from 1 up; the size of a step of each; and what a 1 stands for."""
        features = np.zeros((self.count, profiles.TERMS), np.float32)
        for place, name in enumerate(self._terms):
            scores, repels = self._scorers[name].scores, self.blend.inputs[name].repels
            best = np.sort(scores[scores > 0])[::-1]
            unit = best[(PAR - 1) * (len(best) >= PAR)] if len(best) else 1
            features[:, place] = feature_of((scores / unit).clip(-1000 * repels, 1000), repels)
        least = features.min(axis=0)
        features -= least
        steps = features.max(axis=0) / 126
        return (features * _inverse(steps) + 1.5).astype(np.uint8), steps, least


def _item_profiles(taste: Floats, content: Floats, terms: Bytes) -> ItemProfiles:
    vectors = Vectors.of(taste, profiles.TASTE), Vectors.of(content, profiles.CONTENT)
    return ItemProfiles(*vectors, terms)


def _strongest_columns(vectors: Floats, most: int) -> Any:
    if vectors.shape[1] <= most:
        return slice(None)
    return np.sort(np.argsort(-np.square(vectors, dtype=float).sum(axis=0), kind="stable")[:most])


def _toward(best: Shortlist, vectors: Floats) -> Floats:
    """A query in place of an input that has no vectors: the sum of its best items' vectors, scaled
    so that those items have a mean strength of 1."""
    items = best.items[:, :PAR]
    chosen = vectors[items] * (items != NO_ITEM)[:, :, None]
    sums = chosen.sum(axis=1)
    means = np.einsum("ij,ij->i", sums, sums) / np.maximum((items != NO_ITEM).sum(axis=1), 1)
    return np.asarray(_times(sums, _inverse(means)))


def _merged(shares: list[Share], empty: Any) -> Share:
    """One weight and query, which give the same score as all of them where strengths are low."""
    if not shares:
        return np.zeros(empty.shape[0], np.float32), empty
    total: Floats = np.sum([weights.clip(min=0) for weights, _ in shares], axis=0)
    first, *rest = (_times(q, weights * _inverse(total) / SOFTNESS) for weights, q in shares)
    return total, sum(rest, first)


def _times(query: Any, factors: Floats) -> Any:
    return scaled(query, rows=factors) if sp.issparse(query) else query * factors[:, None]


def _inverse(values: Floats) -> Floats:
    """0 for 0."""
    return np.asarray((values > 1e-12) / np.maximum(values, 1e-12), np.float32)
