"""Places any item by what it is, near the items whose readers it is likely to share.

An item's vector is linear in its terms, and is fitted to predict the vectors of the company that
it keeps. Repeating that, with the dimensions kept apart, is subspace iteration for the canonical
correlation between an item's terms and its neighbours'. A term that says nothing about who takes
an item ends with a short vector, and terms that draw the same people end close together.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from recsys.compute.arrays import Flags, Floats, Ints, unit
from recsys.compute.regression import dense_ridge, sparse_ridge
from recsys.compute.validation import check_array, check_number
from recsys.content.company import Company
from recsys.dataset.catalogue import Catalogue
from recsys.dataset.interactions import Interactions
from recsys.dataset.terms import Hashes, Terms, unit_rows

DIMENSIONS = 96
MOST_ITEMS, MOST_TERMS = 40_000, 40_000  # that are learned from; the commonest
ROUNDS = 3
PENALTY = 1.0
EVEN = 0.3  # 0.5 would give every dimension the same spread, and 0 leave the strongest to rule
UNLEARNED = 0.5  # the length that terms without any behaviour give an item that has only such
SIGNS = 8  # dimensions that a term touches in a sketch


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
        found = catalogue.terms
        places, rarity = _looked_up(found, self.terms, self.rarity)
        known = _among(unit_rows(found.held, rarity * (places >= 0)), places, len(self.terms))
        vectors = known @ self.of_terms - (known.sum(axis=1) > 0)[:, None] * self.origin
        if catalogue.encodings is not None and self.of_encodings is not None:
            encoded: Any = catalogue.encodings.any(axis=1, keepdims=True)
            vectors += catalogue.encodings @ self.of_encodings - encoded * self.encodings_origin
        others = _sketch(unit_rows(found.held, rarity), found.hashes, places < 0)
        return unit(vectors + UNLEARNED * others.toarray())

    def kinds(self, catalogue: Catalogue) -> sp.csr_array:
        """rows × dimensions: a sketch of the categories as they are, with nothing learned."""
        found = catalogue.terms
        rarity = _looked_up(found, self.terms, self.rarity)[1] * found.categories
        return _sketch(unit_rows(found.held, rarity), found.hashes, found.categories)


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

    places, factors = _looked_up(found, terms, rarity)
    held = _among(unit_rows(found.held, factors * (places >= 0)), places, len(terms))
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


def _looked_up(found: Terms, terms: Hashes, rarity: Floats) -> tuple[Ints, Floats]:
    """Each found term's place among `terms`, or −1, and its rarity. An unknown pair has none."""
    places = np.searchsorted(terms, found.hashes).astype(np.int32)
    known = np.append(terms, np.uint64(0))[places] == found.hashes
    return np.where(known, places, -1), np.where(known, rarity[places], rarity[-1] * ~found.pairs)


def _among(held: sp.csr_array, places: Ints, width: int) -> sp.csr_array:
    """With each column at its place, and without those that have none."""
    cells = np.flatnonzero(places >= 0), places[places >= 0]
    return held @ sp.csr_array((np.ones(len(cells[0]), np.float32), cells), (len(places), width))


def _sketch(held: sp.csr_array, hashes: Hashes, chosen: Flags) -> sp.csr_array:
    """The sum of a random vector for each chosen term, which its hash decides."""
    rows = np.flatnonzero(chosen)
    bits = pd.util.hash_array((hashes[rows, None] + np.arange(SIGNS, dtype=np.uint64)).ravel())
    cells = np.repeat(rows, SIGNS), (bits // 2 % DIMENSIONS).astype(np.int32)
    signs = (bits % 2 * 2.0 - 1) / SIGNS**0.5
    return held @ sp.csr_array((signs, cells), (len(hashes), DIMENSIONS), np.float32)
