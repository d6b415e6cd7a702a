"""Items as bags of terms: words, pairs of words, categories, brands, and bands of price and year.

A term is known by a 64-bit hash, so that the same text gives the same term in any job.
"""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp
from numpy.typing import NDArray
from propcache import cached_property

from recsys.compute.arrays import Flags, Floats, Ints

if TYPE_CHECKING:
    from recsys.dataset.catalogue import Catalogue

Hashes = NDArray[np.uint64]
Found = tuple[NDArray[np.integer], Hashes, float]  # rows, their terms, and what each counts

PAIR, STEM, DESCRIBED = 0.5, 0.5, 0.4  # of a word in a title
STEM_LETTERS = 5
MOST_WORDS = 80  # of a title or a description
# These scripts leave no spaces. Each character is a word, and pairs find the real words.
UNSPACED = r"([\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]\pM*)"
IS_PAIR, IS_CATEGORY = np.uint64(1), np.uint64(2)  # the two last bits of a hash
ODD = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class Terms:
    hashes: Hashes  # sorted
    held: sp.csr_array  # items × hashes: 1 for a word of the title, and less for a lesser term

    @classmethod
    def of(cls, catalogue: "Catalogue") -> "Terms":
        rows, terms, weights = zip(*_found(catalogue), strict=True)
        counts = np.repeat(np.array(weights, np.float32), [len(part) for part in rows])
        columns, hashes = pd.factorize(np.concatenate(terms), sort=True)
        cells = np.concatenate(rows, dtype=np.int32), columns.astype(np.int32)
        held = sp.csr_array((counts, cells), (len(catalogue), len(hashes)))
        np.minimum(held.data, 1, out=held.data)
        return cls(hashes, held)

    @property
    def holders(self) -> Ints:
        """For each term, how many items have it."""
        return np.bincount(self.held.indices, minlength=len(self.hashes)).astype(np.int32)

    @property
    def rarity(self) -> Floats:
        return np.asarray(np.log((self.held.shape[0] + 1) / self.holders.clip(1)), np.float32)

    @property
    def pairs(self) -> Flags:
        """For each term, whether it is of two words."""
        return np.asarray(self.hashes & IS_PAIR > 0)

    @property
    def categories(self) -> Flags:
        return np.asarray(self.hashes & IS_CATEGORY > 0)

    @cached_property
    def shared(self) -> sp.csr_array:
        """items × the terms that two or more have, by TF-IDF, in rows of length 1 or 0."""
        several = np.flatnonzero(self.holders > 1)
        return unit_rows(self.held[:, several], self.rarity[several])

    def rows(self, places: Ints) -> "Terms":
        return Terms(self.hashes, self.held[places])


def unit_rows(matrix: sp.csr_array, columns: Floats) -> sp.csr_array:
    """Each column times its factor, and then each row scaled to length 1."""
    weighted = sp.csr_array(
        (matrix.data * columns[matrix.indices], matrix.indices, matrix.indptr), matrix.shape
    )
    lengths = np.sqrt(weighted.power(2).sum(axis=1) + 1e-12)
    weighted.data /= np.repeat(lengths, np.diff(weighted.indptr))
    return weighted


def _found(catalogue: "Catalogue") -> Iterator[Found]:
    yield from _words(catalogue.titles.where(catalogue.titled, ""), 1)
    yield from _words(catalogue.descriptions, DESCRIBED)
    yield from _categories(catalogue)
    branded = np.flatnonzero(catalogue.brands != "")
    yield branded, _hashed("brand", catalogue.brands.iloc[branded].str.lower()), 1
    prices = np.log2(catalogue.prices.to_numpy().clip(0.01))
    yield from _bands("price", prices, (0.6, 1, 1.7))
    yield from _bands("year", catalogue.years.to_numpy(), (3, 7, 12, 25))


def _words(texts: pd.Series, weight: float) -> Iterator[Found]:
    """Letter case, accents and the width of a character make no difference."""
    if not (texts != "").any():
        return
    plain = pc.utf8_lower(pc.utf8_normalize(pa.array(texts.tolist(), pa.large_string()), "NFKD"))
    plain = pc.replace_substring_regex(plain, r"[\x{300}-\x{36f}'\x{2019}]", "")
    plain = pc.replace_substring_regex(plain, UNSPACED, r" \1 ")
    lists = pc.list_slice(pc.split_pattern_regex(plain, r"[^\pL\pM\pN]+"), 0, MOST_WORDS)
    real = pc.not_equal(lists.flatten(), "")
    rows = lists.value_parent_indices().filter(real).to_numpy()
    coded = lists.flatten().filter(real).dictionary_encode()
    codes, distinct = coded.indices.to_numpy(), pd.Series(coded.dictionary.to_pylist(), dtype="str")
    words = _hashed("word", distinct)[codes]
    yield rows, words, weight
    within = np.flatnonzero(rows[1:] == rows[:-1])
    yield rows[within], words[within] * ODD + words[within + 1] | IS_PAIR, weight * PAIR
    # A long word also counts as its first letters, which its other forms share.
    long = ((distinct.str.len() > STEM_LETTERS) & distinct.str.isalpha()).to_numpy(bool)[codes]
    stems = _hashed("word", distinct.str.slice(0, STEM_LETTERS))
    yield rows[long], stems[codes[long]], weight * STEM


def _categories(catalogue: "Catalogue") -> Iterator[Found]:
    """A category that is a path, as "Games > Wii > Racing", also gives each of its steps."""
    names = pd.Series(catalogue.category_names, dtype="str").str.lower()
    steps = pd.concat([names, names.str.split(r"\s*[>/»]\s*", regex=True).explode()])
    cells = steps.index.to_numpy(), np.arange(len(steps))
    of_names = sp.csr_array((np.ones(len(steps), np.float32), cells), (len(names), len(steps)))
    rows, places = (catalogue.categories @ of_names).nonzero()
    yield rows, _hashed("category", steps)[places] | IS_CATEGORY, 1


def _bands(kind: str, values: NDArray[np.float64], widths: tuple[float, ...]) -> Iterator[Found]:
    """Bands of several widths, so that two values share more of them the nearer they are."""
    rows = np.flatnonzero(np.abs(values) < 1e9)
    for width in widths:
        bands = pd.Series(np.floor(values[rows] / width).astype(np.int64))
        yield rows, _hashed(f"{kind} {width}", bands), 1


def _hashed(kind: str, values: pd.Series) -> Hashes:
    own, salt = pd.util.hash_array(values.to_numpy(), categorize=False), zlib.crc32(kind.encode())
    hashes: Hashes = (own ^ np.uint64(salt)) << np.uint64(2)
    return hashes
