from math import log2

import numpy as np
import pytest

from recsys.evaluation.holdout import Cases
from recsys.evaluation.metrics import measure, variety
from tests.histories import interactions


def test_each_metric_on_a_case_worked_out_on_paper():
    """Four users and five items, which have 4, 2, 1, 1 and 1 ratings. At k = 3:

    user 0 wants {1, 3, 4, 2} and gets [1, 0, 3]: hits at ranks 1 and 3.
    user 1 wants {4} and gets [2, 3], a short list without a hit.
    """
    past = interactions([(u, i) for i, n in enumerate([4, 2, 1, 1, 1]) for u in range(n)])
    wanted = interactions([(0, 1), (0, 3), (0, 4), (0, 2), (1, 4)]).over(past.items)
    cases = Cases(past.rows(slice(2)), wanted, np.int32([0, 1]))
    found = measure("m", "random", np.int32([[1, 0, 3], [2, 3, -1]]), cases, past)
    first_ndcg = (1 + 1 / 2) / (1 + 1 / log2(3) + 1 / 2)
    assert {m.metric: m.value for m in found} == pytest.approx(
        {
            "precision": (2 / 3 + 0) / 2,
            "recall": (2 / 4 + 0) / 2,
            "ndcg": first_ndcg / 2,
            "ndcg_under_20": first_ndcg / 2,
            "hit_rate": 1 / 2,
            "map": ((1 / 1 + 2 / 3) / 3 + 0) / 2,
            "coverage": 4 / 5,
            "overlap": 1 / 3,
            "commonest": 1,
            "novelty": ((1 + 0 + 2) / 3 + (2 + 2) / 2) / 2,
        }
    )
    errors = {m.metric: m.error for m in found}
    assert (errors["hit_rate"], errors["coverage"]) == (pytest.approx(0.5), None)


def test_variety_is_the_number_of_equally_common_items():
    assert variety(np.int32([[0, 1], [0, 1]])) == pytest.approx(2)
    assert variety(np.int32([[0, 1], [2, 3], [-1, -1]])) == pytest.approx(4)
