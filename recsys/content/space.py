"""Places any item by what it is, near the items whose readers it is likely to share.

An item's vector is linear in its terms, and is fitted to predict the vectors of the company that
it keeps. Repeating that, with the dimensions kept apart, is subspace iteration for the canonical
correlation between an item's terms and its neighbours'. A term that says nothing about who takes
an item ends with a short vector, and terms that draw the same people end close together.
"""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from recsys.compute.arrays import Floats, unit
from recsys.compute.regression import dense_ridge, sparse_ridge
from recsys.content.company import Company
from recsys.dataset.catalogue import Catalogue
from recsys.dataset.interactions import Interactions
from recsys.dataset.terms import Hashes, Terms, unit_rows
from recsys.models.validation import check_array, check_number

DIMENSIONS = 96
MOST_ITEMS, MOST_TERMS = 40_000, 40_000  # that are learned from; the commonest
ROUNDS = 2
PENALTY = 1.0
EVEN = 0.3  # 0.5 would give every dimension the same spread, and 0 leave the strongest to rule
UNLEARNED = 0.5  # the length that terms without any behaviour give an item that has only such
SIGNS = 4  # dimensions that each such term touches


@dataclass(frozen=True)
class Space:
    terms: Hashes  # sorted
    rarity: Floats  # of each term, and last that of any other
    of_terms: Floats  # terms × dimensions
    origin: Floats
    of_encodings: Floats | None = None  # with an encoder: its width × dimensions
    encodings_origin: Floats | None = None

    tag = "space/1"

    def check(self, items: int) -> None:
        check_array(self.terms, len(self.terms), dtype=np.uint64)
        check_array(self.rarity, len(self.terms) + 1)
        check_array(self.origin, DIMENSIONS)
        check_array(self.of_terms, len(self.terms), DIMENSIONS)
        check_number(len(self.terms), 0, MOST_TERMS)
        if self.of_encodings is not None:
            check_array(self.of_encodings, None, DIMENSIONS)
            check_array(self.encodings_origin, DIMENSIONS)

    def place(self, catalogue: Catalogue) -> Floats:
        """rows × dimensions, each of length 1; 0 for an item of which nothing is said."""
        known, others = _split(catalogue.terms, self.terms, self.rarity)
        said = np.sqrt(known.power(2).sum(axis=1))[:, None]
        vectors = known @ self.of_terms - said * self.origin
        if catalogue.encodings is not None and self.of_encodings is not None:
            encoded = catalogue.encodings.any(axis=1, keepdims=True)
            vectors += catalogue.encodings @ self.of_encodings - encoded * self.encodings_origin
        return unit(vectors + np.float32(UNLEARNED) * others)


def learn_space(ratings: Interactions) -> Space:
    company = Company.of(ratings, MOST_ITEMS)
    found, encodings = ratings.catalogue.terms.rows(company.items), ratings.catalogue.encodings
    holders = found.holders
    shared = np.argsort(-holders, kind="stable")[: min(np.count_nonzero(holders > 1), MOST_TERMS)]
    shared.sort()
    rarest = np.log(len(company.items) + 2, dtype=np.float32)
    terms, rarity = found.hashes[shared], np.append(found.rarity[shared], rarest)
    if len(company.items) < 2:
        nothing = np.zeros((0, DIMENSIONS), np.float32)
        return Space(terms, rarity, nothing, np.zeros(DIMENSIONS, np.float32))

    held = _split(found, terms, rarity)[0]
    encodings = None if encodings is None else encodings[company.items]
    totals = company.sums(np.ones((len(company.items), 1), np.float32))
    shares = totals[:, 0] / totals.sum()
    weights = shares * np.float32(len(shares))
    source = held if encodings is None else encodings
    random = np.random.default_rng(0).standard_normal((source.shape[1], DIMENSIONS), np.float32)
    vectors = unit(source @ random)
    for last in np.arange(ROUNDS) == ROUNDS - 1:
        targets = company.sums(vectors - shares @ vectors) / totals
        targets -= shares @ targets
        of_terms = sparse_ridge(held, targets, weights, PENALTY)
        parts = [held @ of_terms]
        if encodings is not None:  # fitted apart, so that the terms also serve without it
            of_encodings = dense_ridge(encodings - shares @ encodings, targets, weights, 0.3)
            parts.append(encodings @ of_encodings)
        origins = [shares @ part for part in parts]
        vectors = np.sum(parts, axis=0) - np.sum(origins, axis=0)
        turn = _evened(vectors, shares, EVEN if last else 0.5)
        vectors = unit(vectors @ turn)
    if encodings is None:
        return Space(terms, rarity, of_terms @ turn, origins[0] @ turn)
    return Space(
        terms, rarity, of_terms @ turn, origins[0] @ turn, of_encodings @ turn, origins[1] @ turn
    )


def _evened(vectors: Floats, shares: Floats, power: float) -> Floats:
    """Turns vectors to their main axes, strongest first, and to a mean square length of 1."""
    spread, axes = np.linalg.eigh(((vectors.T * shares) @ vectors).astype(np.float64))
    spread, axes = spread[::-1].clip(0), axes[:, ::-1]
    factors = (spread + 0.02 * spread.mean() + 1e-12) ** -power
    turn: Floats = (axes * factors / np.sqrt(spread @ factors**2 + 1e-3)).astype(np.float32)
    return turn


def _split(found: Terms, terms: Hashes, rarity: Floats) -> tuple[sp.csr_array, Floats]:
    """TF-IDF in two parts: items × `terms`, and a random sketch of the other single words, by
    which the items of a new line still find each other."""
    places = np.searchsorted(terms, found.hashes)
    known = np.append(terms, np.uint64(0))[places] == found.hashes
    factors = np.where(known, rarity[places], rarity[-1] * ~found.pairs)
    held, count = unit_rows(found.held, factors), len(found.hashes)
    cells = np.flatnonzero(known), places[known]
    into_terms = sp.csr_array((np.ones(len(cells[0]), np.float32), cells), (count, len(terms)))
    bits = found.hashes[:, None] >> np.arange(8, 8 + 12 * SIGNS, 12, dtype=np.uint64) & 0xFFF
    signs = (bits % 2 * 2.0 - 1) * (~known[:, None] / SIGNS**0.5)
    parts = signs.ravel(), (bits // 2 % DIMENSIONS).ravel(), np.arange(count + 1) * SIGNS
    into_sketch = sp.csr_array(parts, (count, DIMENSIONS), np.float32)
    return held @ into_terms, (held @ into_sketch).toarray()
