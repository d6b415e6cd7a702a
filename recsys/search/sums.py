"""Scores that are weighted sums of the rows of a sparse table."""

from typing import TypeAlias

import numpy as np
import scipy.sparse as sp

from recsys.compute.arrays import Floats, Ints
from recsys.compute.kernels import kernel
from recsys.search.shortlist import Excluded, Shortlist, new_room, offer_all

Rows: TypeAlias = tuple[Ints, Ints, Floats]  # a CSR matrix: starts, columns, values
CLOSE = 0.6  # of the strongest link


def rows_of(matrix: sp.csr_array) -> Rows:
    return (
        matrix.indptr.astype(np.int32, copy=False),
        matrix.indices.astype(np.int32, copy=False),
        matrix.data.astype(np.float32, copy=False),
    )


def closest_links(links: sp.csr_array) -> sp.csr_array:
    """Of items × items, the links that are among the strongest into their column."""
    strongest, close = np.zeros(links.shape[1], np.float32), links.copy()
    np.maximum.at(strongest, links.indices, links.data)
    close.data[links.data < CLOSE * strongest[links.indices]] = 0
    close.eliminate_zeros()
    return close


class Sums:
    """`query @ table`, one user at a time, so that the product is never stored."""

    def __init__(self, table: sp.csr_array) -> None:
        self.table = rows_of(table)
        self.width = table.shape[1]

    def best(self, query: sp.csr_array, excluded: Excluded, n: int) -> Shortlist:
        best = Shortlist.empty(query.shape[0], n)
        empty = np.where(excluded.blocked, np.float32(-np.inf), np.float32(0))
        own = excluded.starts, excluded.columns
        _search(rows_of(query), self.table, empty, *own, best.items, best.scores)
        return best

    def at(self, query: sp.csr_array, items: Ints) -> Floats:
        return _sums_at(rows_of(query), self.table, self.width, items)

    def strongest(self, query: sp.csr_array, items: Ints) -> Ints:
        """For users × k `items`, the table row that adds most; −1 where none adds anything."""
        return _strongest(rows_of(query), self.table, self.width, items)


@kernel
def _add(query: Rows, user: int, table: Rows, totals: Floats) -> int:
    """Add one user's rows to `totals`; return how many entries that took."""
    work = 0
    for k in range(query[0][user], query[0][user + 1]):
        first, stop, weight = table[0][query[1][k]], table[0][query[1][k] + 1], query[2][k]
        columns, values = table[1][first:stop], table[2][first:stop]
        for j in range(len(columns)):
            totals[np.uint32(columns[j])] += weight * values[j]
        work += len(columns)
    return work


@kernel
def _search(
    query: Rows, table: Rows, empty: Floats, starts: Ints, excluded: Ints,
    items: Ints, scores: Floats,
) -> None:  # fmt: skip
    room = new_room()
    totals, labels = empty.copy(), np.arange(len(empty)).astype(np.int32)
    touched, sums = np.empty(len(empty) + 1, np.int32), np.empty(len(empty) + 1, np.float32)
    for user in range(len(items)):
        own, best, best_scores = (
            excluded[starts[user] : starts[user + 1]],
            items[user],
            scores[user],
        )
        work = _add(query, user, table, totals)
        for item in own:
            totals[item] = empty[item]
        if 16 * work > len(totals):  # a pass over all items is faster than finding the touched
            offer_all(totals, labels, best, best_scores, room)
            for item in range(len(totals)):
                totals[item] = empty[item]
            continue
        count = 0
        for row in query[1][query[0][user] : query[0][user + 1]]:
            for item in table[1][table[0][row] : table[0][row + 1]]:
                at = np.uint32(item)
                touched[count], sums[count] = item, totals[at]
                count += totals[at] > 0
                totals[at] = empty[at]
        offer_all(sums[:count], touched[:count], best, best_scores, room)


@kernel
def _sums_at(query: Rows, table: Rows, width: int, items: Ints) -> Floats:
    scores, totals = np.empty(items.shape, np.float32), np.zeros(width, np.float32)
    for user in range(len(items)):
        for item in items[user]:  # the other totals go stale, and are never read
            totals[item] = 0
        _add(query, user, table, totals)
        for k, item in enumerate(items[user]):
            scores[user, k] = totals[item]
    return scores


@kernel
def _strongest(query: Rows, table: Rows, width: int, items: Ints) -> Ints:
    found, place = np.full(items.shape, -1, np.int32), np.full(width, -1, np.int32)
    for user in range(len(items)):
        most = np.zeros(items.shape[1], np.float32)
        for k, item in enumerate(items[user]):
            if item >= 0:
                place[item] = k
        for entry in range(query[0][user], query[0][user + 1]):
            row, weight = query[1][entry], query[2][entry]
            for j in range(table[0][row], table[0][row + 1]):
                k = place[table[1][j]]
                if k >= 0 and row != table[1][j] and weight * table[2][j] > most[k]:
                    most[k], found[user, k] = weight * table[2][j], row
        for item in items[user]:
            place[item] = -1
    return found
