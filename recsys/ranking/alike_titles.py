"""Which titles are near-identical: variants of a product, and parts of a series.

A stem is a run of words at the start of a title, or at the end of its main part. Titles are
alike if they share a stem that makes up much of them, or any stem and a price. Stems are compared
by hash, so the time is linear in the number of words.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from recsys.compute.arrays import Doubles, Flags

Keys = NDArray[np.int64]  # above 0, and 0 for none
Hashes = NDArray[np.uint64]

LONGEST = 120  # characters that are read
SUBTITLE = 0.25  # what a word counts after a colon or a dash
LEAST_SHARE = 1 / 3  # of its title, for an item to join a stem
# The mean share of their titles that a stem needs: of MANY titles, of few, and a weak ending.
SHARE_OF_MANY, SHARE_OF_FEW, SHARE_OF_ENDING = 0.45, 0.6, 0.65
MANY = 5
# MANY titles need no such share if this many have one price, unless that many of all items have it.
AT_ONE_PRICE, USUAL_PRICE = 0.7, 0.1
# More that differ by a number, or share only one word, are a kind of item: "Lamp 1" to "Lamp 900".
LONGEST_SERIES, SERIES_SHARE = 12, 0.01

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_BRACKETS = r"\([^()]*\)|\[[^\[\]]*\]|【[^【】]*】"
_EDITION = r" \pL+ edition\b"
_BREAK = r":\s|\s[-–—|]+\s"
_NUMBER = r"^(\pN+|[ivx]{1,4})$"
# Common words that say nothing of an item. In other languages, such words count as any do.
_FILLER = (
    "the|a|an|of|and|in|on|to|for|with|at|from|my|your|i|you|we|it|me|am|is|are|who|all|about|this"
    "|that|de|la|le|les|el|los|las|il|un|une|una|du|des|di|del|y|e|et|en|der|die|das|ein|eine|und"
    "|von|im|het|een|van"
)
FILLERS = frozenset(_FILLER.split("|"))


@dataclass(frozen=True)
class _Words:
    """Those of all titles, in order."""

    rows: NDArray[np.intp]
    hashes: Hashes
    weights: Doubles  # 1 for a word, less for a character of a script without spaces
    main: Flags  # whether it stands before any colon or dash


def hashed(texts: pa.Array) -> Hashes:
    """The same in every process."""
    coded = texts.dictionary_encode()
    distinct = coded.dictionary.to_numpy(zero_copy_only=False)
    return np.asarray(pd.util.hash_array(distinct, categorize=False)[coded.indices.to_numpy()])


def as_keys(hashes: Hashes) -> Keys:
    return (hashes >> np.uint64(1)).astype(np.int64) | 1


def title_keys(titles: pd.Series, brands: pd.Series, prices: pd.Series, known: Keys) -> Keys:
    """The stem of each title's group. One of the `known` comes first, and then the commonest."""
    words, numbered = _title_words(titles, brands)
    count = len(titles)
    length = np.bincount(words.rows, words.weights * np.where(words.main, 1, SUBTITLE), count)
    ends = (_stems(words, backwards, prices.notna().to_numpy()) for backwards in (False, True))
    own, keys, size, ending, lone = map(np.concatenate, zip(*ends, strict=True))
    share = size / np.maximum(length[own], 1e-9)

    codes, distinct = pd.factorize(keys)
    holders = np.bincount(codes)
    few = np.where(np.bincount(codes, ending) > 0, SHARE_OF_ENDING, SHARE_OF_FEW)
    sized = np.bincount(codes, ending & numbered[own]) > holders / 2  # such as "Spray 3 oz"
    needed = np.where((holders >= MANY) & ~sized, SHARE_OF_MANY, few)
    good = (holders > 1) & (np.bincount(codes, share * ~lone) / holders >= needed)
    variants = (holders >= MANY) & _priced_alike(codes, own, prices)
    good |= variants
    counted = np.bincount(codes, (numbered[own] & (share > 0.99)) | (size < 1.99)) > holders / 2
    good &= ~counted | (holders <= max(LONGEST_SERIES, SERIES_SHARE * count))
    merit = np.where(pd.Index(distinct).isin(known), count + holders, holders * good)[codes]
    merit[(share < LEAST_SHARE) & ~lone & ~variants[codes]] = 0
    best, found = np.zeros(count, np.int64), np.zeros(count, np.int64)
    np.maximum.at(best, own, merit)
    # Of equally common stems the shortest is taken, which a later title is likeliest to share.
    chosen = np.flatnonzero((merit > 0) & (merit == best[own]))
    rows, firsts = np.unique(own[chosen], return_index=True)
    found[rows] = keys[chosen[firsts]]
    return found


def _stems(words: _Words, backwards: bool, priced: Flags) -> tuple[NDArray[Any], ...]:
    """Those at one end of the titles, shortest first: each one's row, key and weight, whether it
    is an ending, and whether it is a lone word of a longer title."""
    taken = np.flatnonzero(words.main)[:: -1 if backwards else 1]
    rows, hashes, weights = words.rows[taken], words.hashes[taken], words.weights[taken]
    is_first, is_last = np.diff(rows, prepend=-1) != 0, np.diff(rows, append=-1) != 0
    first = np.flatnonzero(is_first)[np.cumsum(is_first) - 1]
    sums, sizes = np.cumsum(hashes), np.cumsum(weights)
    keys = as_keys(sums - sums[first] + hashes[first])  # the same at either end
    size = sizes - sizes[first] + weights[first]
    lone = is_first & ~is_last & (weights == 1) & priced[rows]
    keys[lone] ^= 2  # "Rocky Road" is not of the series "Rocky"
    usable = np.where(is_last, (size > 0) & (not backwards), (size >= 1.99) | lone)
    return tuple(part[usable] for part in (rows, keys, size, np.full(len(rows), backwards), lone))


def _priced_alike(stems: NDArray[np.intp], rows: NDArray[np.intp], prices: pd.Series) -> Flags:
    """For each stem, by its number: whether most of the rows that have it share a telling price."""
    codes = pd.factorize(prices)[0] + 1  # 0 for none
    telling = (codes > 0) & (np.bincount(codes)[codes] <= USUAL_PRICE * len(prices))
    pairs = pd.factorize(stems * (len(prices) + 1) + codes[rows])[0]
    agreed = np.bincount(pairs)[pairs] > AT_ONE_PRICE * np.bincount(stems)[stems]
    return np.bincount(stems, agreed & telling[rows]) > 0


def _title_words(titles: pd.Series, brands: pd.Series) -> tuple[_Words, Flags]:
    """Without fillers, and the numbers that follow a word; and which titles had such a number.
    The words of an item's own brand weigh nothing."""
    rows, tokens = _tokens(titles)
    spellings, codes = tokens.dictionary, tokens.indices.to_numpy()

    def matching(pattern: str) -> Flags:
        return np.asarray(pc.match_substring_regex(spellings, pattern).take(codes))

    def seen_before(flags: Flags) -> Flags:
        before: NDArray[np.int64] = np.cumsum(flags) - flags
        return np.asarray(before > before[np.searchsorted(rows, np.arange(len(titles)))[rows]])

    breaks, fillers = matching("^\x1f$"), matching(f"^({_FILLER})$")
    follows = seen_before(~breaks & ~fillers)
    numbers = matching(_NUMBER) & follows
    hashes = hashed(spellings)[codes]
    weights = np.select([matching(r"^\p{Han}"), matching(f"^[{_UNSPACED}]")], [0.67, 0.4], 1.0)
    owners, names = _tokens(brands)
    branded = hashed(names.dictionary)[names.indices.to_numpy()] + owners.astype(np.uint64)
    weights[pd.Index(hashes + rows.astype(np.uint64)).isin(branded)] = 0
    # A brand before the dash, as in "Acme - Lamp", leaves the main part still to come.
    main = ~seen_before(breaks & seen_before(~breaks & ~fillers & (weights > 0)))
    kept = ~(breaks | fillers | numbers)
    numbered = np.bincount(rows[numbers], minlength=len(titles)) > 0
    return _Words(rows[kept], hashes[kept], weights[kept], main[kept]), numbered


def _tokens(texts: pd.Series) -> tuple[NDArray[np.intp], pa.DictionaryArray]:
    """The row of each word, and the words. A colon or a dash becomes the word U+001F."""
    text = pa.array(texts.str.slice(0, LONGEST).tolist(), pa.large_string())
    text = pc.utf8_lower(pc.utf8_normalize(text, "NFKC"))
    for pattern, replacement in (
        (_BRACKETS, " "),
        (r"['\x{2019}]", ""),
        (_EDITION, " "),
        (_BREAK, " \x1f "),
        (r"[^\pL\pM\pN\x1f ]+", " "),
        (rf"([{_UNSPACED}]\pM*)", r" \1 "),
    ):
        text = pc.replace_substring_regex(text, pattern, replacement)
    split = pc.split_pattern(text, " ")
    real = pc.not_equal(split.values, "")
    rows = split.value_parent_indices().filter(real).to_numpy().astype(np.intp)
    return rows, split.values.filter(real).dictionary_encode()
