"""`bought_together`: the links that more than one person's sessions bear out, beyond chance."""

import numpy as np
import scipy.sparse as sp

from recsys.compute.arrays import Flags, Floats, Ints
from recsys.compute.blocks import each_block, entry_blocks, row_blocks
from recsys.compute.kernels import kernel
from recsys.dataset.sessions import Sessions
from recsys.ranking.alike_titles import Keys
from recsys.ranking.groups import Groups
from recsys.ranking.spreading import PADDING, UNSEEN, spread
from recsys.search.shortlist import Shortlist
from recsys.search.sparse_products import largest
from recsys.search.sums import Rows, rows_of

LIFT, DEVIATIONS = 1.25, 1.5  # by which a pair's count must exceed that of chance


def borne_out(links: sp.csr_array, sessions: Sessions) -> sp.csr_array:
    """Those links, each times the share of its pair's count that is beyond chance."""
    grouped = sessions.take(np.argsort(sessions.people, kind="stable"))
    held = grouped.matrix(grouped.weights)
    parts = rows_of(links), rows_of(sp.csr_array(held.T)), rows_of(held), grouped.people
    counts, people = np.zeros(links.nnz, np.float32), np.zeros(links.nnz, np.int32)
    blocks = entry_blocks(parts[1][0], 100_000)
    each_block(lambda b: _count(b.start, b.stop, *parts, counts, people), blocks)
    totals = grouped.per_item(grouped.weights**2)
    everything = np.square(np.maximum.reduceat(grouped.weights, grouped.starts[:-1])).sum()
    share = totals[links.indices] / everything
    chance = np.repeat(totals, np.diff(links.indptr)) * share
    least = np.maximum(LIFT * chance, chance + DEVIATIONS * np.sqrt(chance * (1 - share).clip(0)))
    real = (people > 1) & (counts > least)
    beyond = np.where(real, 1 - chance / np.maximum(counts, 1e-9), 0)
    together = links.copy()
    together.data *= beyond
    together.eliminate_zeros()
    return together


def best_together(together: sp.csr_array, items: Ints, n: int, groups: Groups | None) -> Shortlist:
    first = first_of(together[items], np.zeros(together.shape[1], bool), n, groups)
    best, listed = Shortlist.empty(len(items), n), np.arange(n) < np.diff(first.indptr)[:, None]
    best.items[listed], best.scores[listed] = first.indices, first.data
    return best


def first_of(together: sp.csr_array, blocked: Flags, n: int, groups: Groups | None) -> sp.csr_array:
    """Each item's best n that are not blocked, and the blocked among them, which may come back."""
    ordered = largest(together, np.diff(together.indptr).max(initial=1))
    if groups and groups.matter:
        _vary(ordered, np.where(blocked, UNSEEN, groups.keys), groups.most)
    passed = np.concatenate([[0], np.cumsum(~blocked[ordered.indices])])
    before = passed[:-1] - np.repeat(passed[ordered.indptr[:-1]], np.diff(ordered.indptr))
    ordered.data[before >= n] = 0
    ordered.eliminate_zeros()
    return ordered


def _vary(ordered: sp.csr_array, keys: Keys, most: int) -> None:
    """In place. No other item can stand in, so a row ends where only surplus items are left."""
    sizes = np.diff(ordered.indptr)
    places = np.arange(sizes.max(initial=1))
    for block in row_blocks(len(sizes), 4096):
        real, starts = places < sizes[block, None], ordered.indptr[:-1][block, None]
        own = slice(starts[0, 0], starts[0, 0] + real.sum())
        listed = np.full(real.shape, PADDING)
        listed[real] = keys[ordered.indices[own]]
        order, kept = spread(listed, most, len(places))
        scores = np.zeros(real.shape, np.float32)
        scores[real] = ordered.data[(starts + order)[real]]
        ordered.indices[own] = ordered.indices[(starts + order)[real]]
        ordered.data[own] = (np.minimum.accumulate(scores, axis=1) * (places < kept[:, None]))[real]


@kernel
def _count(
    first: int, stop: int, links: Rows, holders: Rows, held: Rows, owners: Ints,
    counts: Floats, people: Ints,
) -> None:  # fmt: skip
    """For the links of some items: their sessions, and their people. A person's lie together."""
    places = np.full(len(links[0]), -1, np.int32)
    last = np.full(len(places), -1, np.int32)
    for item in range(first, stop):
        for link in range(links[0][item], links[0][item + 1]):
            places[links[1][link]], last[links[1][link]] = link, -1
        for k in range(holders[0][item], holders[0][item + 1]):
            session = holders[1][k]
            for entry in range(held[0][session], held[0][session + 1]):
                other = held[1][entry]
                if places[other] >= links[0][item]:  # a lower place is left from an earlier item
                    counts[places[other]] += holders[2][k] * held[2][entry]
                    people[places[other]] += last[other] != owners[session]
                    last[other] = owners[session]
