"""The profiles of users and items, byte for byte as they are stored, and the score of a pair.

The migration 0002_pages spells out the same score in SQL. Bytes run from 1 to 127, since SQLite
can read a byte of a blob only as a character.
"""

from dataclasses import dataclass
from typing import Self, TypeAlias

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from recsys.compute.arrays import Flags, Floats, Ints
from recsys.compute.kernels import kernel
from recsys.search.shortlist import Shortlist, offer
from recsys.search.sums import Rows, rows_of

Bytes: TypeAlias = NDArray[np.uint8]

TASTE, CONTENT, TERMS = 64, 96, 12  # numbers in each vector
ZERO, MOST = 64, 63  # a signed number is stored as ZERO ± MOST
BEND = 2.6  # `bent(x)` is within 7% of log(1 + x) up to 6; old SQLite has no log
PARTS = "taste", "content", "links", "words"  # the last two: links by behaviour, and by content


@dataclass(frozen=True)
class Vectors:
    """Each row is `scale × (codes − ZERO)`."""

    codes: Bytes
    scale: Floats

    @classmethod
    def of(cls, vectors: Floats, width: int) -> Self:
        """Padded with zeros to that width."""
        scale = np.abs(vectors).max(axis=1, initial=0) / np.float32(MOST)
        scale[scale < 1e-12] = 0  # a product of two must not underflow, which Postgres refuses
        codes = np.full((len(vectors), width), ZERO, np.uint8)
        per_step = 1 / np.where(scale > 0, scale, np.inf)
        codes[:, : vectors.shape[1]] = vectors * per_step[:, None] + np.float32(ZERO + 0.5)
        return cls(codes, scale)

    @property
    def bias(self) -> Ints:
        """The dot product of two rows' numbers is that of their codes, less both biases."""
        sums = self.codes.sum(axis=1, dtype=np.int32)
        return np.asarray(ZERO * sums - ZERO**2 * self.codes.shape[1] // 2)

    def numbers(self, rows: Ints | slice = slice(None)) -> Floats:
        return (self.codes[rows].astype(np.float32) - ZERO) * self.scale[rows, None]


@dataclass(frozen=True)
class ItemProfiles:
    taste: Vectors
    content: Vectors
    terms: Bytes  # what each input that treats all users alike makes of the item


@dataclass(frozen=True)
class UserProfiles:
    taste: Vectors
    content: Vectors
    terms: Vectors
    base: Floats  # what the terms add where all their bytes are 1
    links: Shortlist  # the rows of the table of links that the user's last items lead to
    weights: Floats  # users × PARTS

    @property
    def personal(self) -> Flags:
        scales = self.taste.scale, self.content.scale, self.links.scores[:, 0]
        return np.asarray(np.any(scales, axis=0))

    def parts(self, user: int, items: ItemProfiles, rows: Ints, linked: Floats) -> Floats:
        """rows × PARTS and then the terms: what each adds to the score. `linked` is rows × 2."""
        own = slice(user, user + 1)
        strengths = np.column_stack(
            [
                items.taste.numbers(rows) @ self.taste.numbers(own)[0],
                items.content.numbers(rows) @ self.content.numbers(own)[0],
                linked,
            ]
        )
        terms = (items.terms[rows] - 1) @ self.terms.numbers(own)[0] + self.base[user]
        return np.column_stack([self.weights[user] * bent(strengths), terms])


def bent(strengths: Floats) -> Floats:
    return np.asarray(BEND * (1 - BEND / (BEND + strengths.clip(min=0))))


def heaviest(matrix: sp.csr_array, count: int) -> Shortlist:
    """The columns and values of each row's largest entries above 0."""
    best = Shortlist.empty(matrix.shape[0], count)
    _offer_entries(rows_of(matrix), best.items, best.scores)
    return best


@kernel
def _offer_entries(matrix: Rows, columns: Ints, values: Floats) -> None:
    for row in range(len(columns)):
        for k in range(matrix[0][row], matrix[0][row + 1]):
            if matrix[2][k] > values[row, -1]:
                offer(matrix[1][k], matrix[2][k], columns[row], values[row])
