"""`next` and `next-wide`: a chain from each item to those rated soon after it."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import scipy.sparse as sp
from propcache import cached_property

from recsys.compute.arrays import Floats, Ints, starts_of
from recsys.compute.blocks import entry_blocks, map_blocks
from recsys.compute.kernels import kernel
from recsys.compute.simd import prefetch
from recsys.compute.validation import check_number, check_sparse
from recsys.dataset.interactions import Interactions
from recsys.models.contract import Indexed, Input, Items, has_times
from recsys.search.sums import Sums, closest_links

# An item k steps later counts k^−0.7. People rate in sittings, so one k steps earlier counts half.
CLOSENESS = (np.arange(1, 41) ** -0.7).astype(np.float32)
BACKWARD = 0.5
MOST_RATINGS = 3_000_000  # the newest
MOST_LINKS = 2_500_000
AHEAD = 4  # ratings of an item, whose surroundings are fetched while this one's are counted


@dataclass(frozen=True)
class Chain(Indexed):
    links: sp.csr_array  # items × items
    half_life: float  # of a user's item, in steps back from their last

    tag = "chain/1"

    def check(self, items: int) -> None:
        check_sparse(self.links, items, items)
        check_number(self.half_life, 0.2, 1000)

    @cached_property
    def index(self) -> Sums:
        return Sums(self.links)

    @cached_property
    def _close(self) -> Sums:
        return Sums(closest_links(self.links))

    def embed(self, history: Interactions) -> sp.csr_array:
        last = self._last(history)
        return last.matrix(self._weights(last))

    def because(self, history: Interactions, users: sp.csr_array, items: Items) -> Items:
        last = self._last(history)
        return self._close.strongest(last.matrix(self._weights(last) * last.liked), items)

    def _last(self, history: Interactions) -> Interactions:
        return history.newest(round(5 * self.half_life))

    def _weights(self, last: Interactions) -> Floats:
        return np.asarray(last.warm * 0.5 ** (last.steps_back() / self.half_life), np.float32)


@dataclass(frozen=True)
class NextItem:
    half_life: float

    def fit(self, ratings: Interactions, start: Chain | None = None) -> Chain:
        """link(a, b) = count(a, b) / (total(a)^0.7 × total(b)^0.3), the totals padded so that a
        rare item's few pairs say little. Newer pairs count more, and b counts by the share of its
        raters who did not dislike it."""
        if start is not None:  # the same links, read further back
            return Chain(start.links, self.half_life)
        clock = ratings.clock
        kept = ratings.times >= clock.time_at(MOST_RATINGS / len(ratings))
        timed = ratings.keep(kept)
        recency = (0.2 + 0.5 ** (clock.ages(timed.times) / 0.15)).astype(np.float32)
        recency *= np.sqrt(ratings.influence[kept])
        totals, usual = timed.per_item(recency), recency.mean()
        welcome = (timed.per_item(recency * timed.warm) + 2 * usual) / (totals + 2 * usual)
        leaving = ((totals + 10 * usual) ** -0.7).astype(np.float32)
        arriving = ((totals + 10 * usual) ** -0.3 * welcome).astype(np.float32)
        numbered = np.arange(len(timed), dtype=np.int32), timed.columns, timed.starts
        by_item = sp.csr_array(numbered, timed.shape).tocsc()
        starts = by_item.indptr
        most = int(np.clip(MOST_LINKS // len(timed.items), 50, 200))

        def link(block: slice) -> tuple[Ints, Ints, Floats]:
            edges = starts[block.start : block.stop + 1]
            rows = timed.starts, timed.columns, recency
            return _link(edges, by_item.data, by_item.indices, *rows, arriving, CLOSENESS, most)

        parts = zip(*map_blocks(link, entry_blocks(starts, 200_000)), strict=True)
        sizes, targets, strengths = map(np.concatenate, parts)
        strengths *= np.repeat(leaving, sizes)
        links = sp.csr_array((strengths, targets, starts_of(sizes)), (len(sizes), len(sizes)))
        return Chain(links, self.half_life)


@kernel
def _link(
    edges: Ints, entries: Ints, owners: Ints, starts: Ints, columns: Ints, recency: Floats,
    arriving: Floats, closeness: Floats, most: int,
) -> tuple[Ints, Ints, Floats]:  # fmt: skip
    """The `most` strongest links of each item k, rated at `entries[edges[k]:edges[k + 1]]`."""
    sizes = np.zeros(len(edges) - 1, np.int32)
    targets = np.empty(len(sizes) * most, np.int32)
    strengths = np.empty(len(sizes) * most, np.float32)
    counts, met = np.zeros(len(arriving), np.float32), np.empty(len(arriving) + 1, np.int32)
    met_by, kept = np.full(len(arriving), -1, np.int32), 0
    for item in range(len(sizes)):
        # Where many pairs are counted, one pass over all items finds the met ones sooner.
        found, few = 0, 2 * len(closeness) * (edges[item + 1] - edges[item]) < len(counts)
        for k in range(edges[item], edges[item + 1]):
            ahead = entries[min(k + AHEAD, len(entries) - 1)]
            for near in range(ahead - len(closeness), ahead + len(closeness), 64):
                prefetch(recency, near)
                prefetch(columns, near)
            entry = entries[k]
            first = max(starts[owners[k]], entry - len(closeness))
            stop = min(starts[owners[k] + 1], entry + len(closeness) + 1)
            before, after = columns[first:entry], columns[entry + 1 : stop]
            backward, forward = recency[entry] * np.float32(BACKWARD), recency[entry + 1 : stop]
            for target in columns[first : stop if few else first]:
                met[np.uint32(found)] = target
                found += (met_by[np.uint32(target)] != item) & (target != columns[entry])
                met_by[np.uint32(target)] = item
            for j in range(len(before)):
                counts[np.uint32(before[j])] += backward * closeness[np.uint32(len(before) - 1 - j)]
            for j in range(len(after)):
                counts[np.uint32(after[j])] += forward[j] * closeness[j]
        for target in range(0 if few else len(counts)):
            met[np.uint32(found)] = target
            found += counts[target] != 0
        scores = np.empty(found, np.float32)
        for k in range(found):
            at = np.uint32(met[k])
            scores[k], counts[at] = counts[at] * arriving[at], 0
        least = _cut_off(scores, most)
        for k in range(found):
            if scores[k] >= least and sizes[item] < most:
                targets[kept], strengths[kept] = met[k], scores[k]
                kept += 1
                sizes[item] += 1
    return sizes, targets[:kept].copy(), strengths[:kept].copy()


@kernel
def _cut_off(scores: Floats, most: int) -> float:
    """About the lowest value that at most `most` positive scores reach, by bisection."""
    if len(scores) <= most:
        return 0.0
    low, high = np.float32(0), scores.max()
    for _ in range(20):
        middle, reach = np.float32(0.5) * (low + high), np.int32(0)
        for k in range(len(scores)):
            reach = np.int32(reach + (scores[k] >= middle))
        low, high = (middle, high) if reach > most else (low, middle)
    return float(high)


_chain = partial(Input, reason="next", needs=has_times, stores=(Chain,))
INPUTS = [
    _chain("next", NextItem(half_life=1), {"nightly": 0.1, "fresh": 0.6}),
    _chain(
        "next-wide",
        NextItem(half_life=4),
        {"nightly": 0.3, "fresh": 0.55, "taste": 0.2},
        builds_on="next",
    ),
]
