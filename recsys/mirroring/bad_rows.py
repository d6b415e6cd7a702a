"""Leaves out the few rows of a source that the rules refuse, so that they stop no job."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from recsys.data.cells import Cells
from recsys.data.items import DETAILS
from recsys.data.roles import ITEMS
from recsys.dataset.coded import decoded
from recsys.errors import BadData

Result = TypeVar("Result")

MOST_SHARE = 0.01  # of a table's rows
MOST_IN_A_SMALL_TABLE = 10  # and at most a quarter of it
MOST_ATTEMPTS = 50  # Some rules name one bad value at a time.
MINOR = {role.name for role in ITEMS if role.minor}
WORDS = "kind", "status", "payment"  # An unknown one is no slip, and always stops the mirror.


@dataclass(frozen=True)
class BadRows:
    origin: str
    count: int = 0
    example: str | None = None  # the refusal of the first, which holds its value


class _Refusal(BadData):
    def __init__(self, message: BadData, role: str, values: pa.ChunkedArray) -> None:
        super().__init__(str(message))
        self.role, self.values = role, pc.unique(decoded(pa.table({role: values}))[role])


class _Cells(Cells):
    """Its refusals carry the values that they refuse."""

    def refusal(self, role: str, row: int, problem: str) -> BadData:
        error = super().refusal(role, row, problem)
        return error if role in WORDS else _Refusal(error, role, self.table[role].slice(row, 1))

    def refuse_any(self, role: str, bad: pa.ChunkedArray, problem: str) -> None:
        if pc.any(bad).as_py():
            first = super().refusal(role, pc.index(bad, True).as_py(), problem)
            raise _Refusal(first, role, self.table[role].filter(bad))


def without_bad_rows(
    rules: Callable[[Cells], Result], cells: Cells, whole: int = 0
) -> tuple[Result, Cells, BadRows]:
    """What the `rules` make of the other rows, and those rows. `cells` are of a table that
    has at least `whole` rows. A minor column with too many bad values is left out as a whole."""
    given, total = _Cells(**vars(cells)), max(whole, len(cells.table))
    most = max(MOST_SHARE * total, min(MOST_IN_A_SMALL_TABLE, total / 4))
    cells, bad, by_role = given, BadRows(given.origin), Counter[str]()
    for _ in range(MOST_ATTEMPTS):
        try:
            return rules(cells), cells, bad
        except _Refusal as refusal:
            role, rows = refusal.role, cells.table
            refused = pc.is_in(rows[role], refusal.values)
            by_role[role] += pc.sum(refused, min_count=0).as_py()
            bad = BadRows(cells.origin, by_role.total(), bad.example or str(refusal))
        if bad.count > most:
            break
        if role in DETAILS:  # The item is listed without it.
            emptied = pc.if_else(refused, None, rows[role])
            rows = rows.set_column(rows.column_names.index(role), role, emptied)
        else:
            rows = rows.filter(pc.invert(refused))
        cells = replace(cells, table=rows)
    if minor := max(MINOR.intersection(by_role), key=by_role.__getitem__, default=None):
        headers = {role: name for role, name in given.headers.items() if role != minor}
        result, cells, rest = without_bad_rows(rules, replace(given, headers=headers), whole)
        return result, cells, replace(bad, count=by_role[minor] + rest.count)
    raise BadData(f"Too many rows are bad: at least {bad.count:,} of {total:,}. {bad.example}")
