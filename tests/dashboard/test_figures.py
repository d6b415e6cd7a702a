import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recsys.dashboard import figures
from recsys.dashboard.charts import line_chart, round_levels
from recsys.dashboard.report import duration, share
from recsys.dataset.assembling import histories
from recsys.dataset.scale import Scale

MOMENT = 1_600_000_000
users, items = st.integers(0, 3), st.integers(0, 24)
rankings = st.lists(items, unique=True)


@settings(max_examples=60)
@given(
    st.dictionaries(
        st.tuples(users, items),
        st.tuples(st.sampled_from([1.0, 5.0, None]), st.sampled_from([None, -1, 0, 1])),
        min_size=1,
    ),
    st.dictionaries(users, rankings.map(lambda ranking: ranking[:10])),
    rankings,
    st.booleans(),
)
def test_hits_equal_a_count_by_hand(rated, stored, popular, repeats):
    times = [None if shift is None else (MOMENT + shift) * 10**6 for _, shift in rated.values()]
    table = {
        "user_id": [user for user, _ in rated],
        "item_id": [item for _, item in rated],
        "rating": pa.array([rating for rating, _ in rated.values()], pa.float32()),
        "rated_at": pa.array(times, pa.timestamp("us", "UTC")),
    }
    history = histories(pa.table(table), None, Scale.of(5))
    tops, _ = figures.as_positions(stored, history.users, history.items)

    later = [pair for pair, (rating, shift) in rated.items() if shift == 1 and rating != 1]
    seen = {p for p, (rating, s) in rated.items() if s != 1 and (rating == 1 or not repeats)}
    rivals = {user: [i for i in popular if (user, i) not in seen][:10] for user, _ in later}
    assert figures.outcome(history, MOMENT, tops, pd.Index(popular, "int64"), repeats) == {
        "users": len(rivals),
        "likes": len(later),
        "hits": sum(item in stored.get(user, ()) for user, item in later),
        "popular_hits": sum(item in rivals[user] for user, item in later),
    }


def test_padding_is_no_change():
    now, before = np.array([[1, 2, -1], [3, -1, -1]]), np.array([[2, 5, -1], [3, 1, 2]])
    assert figures.changed(now, before) == pytest.approx(1 / 3)
    assert figures.changed(now[:0], before[:0]) is None


@given(st.floats(1e-9, 1))
def test_an_axis_has_a_few_distinct_labels_and_holds_the_highest_value(highest):
    levels, decimals = round_levels(highest)
    assert 3 <= len(levels) <= 6
    assert levels[-2] < highest <= levels[-1] * (1 + 1e-8)
    assert [float(f"{level:.{decimals}f}") for level in levels] == pytest.approx(levels)


def test_a_line_skips_runs_without_a_value_and_needs_two():
    chart = line_chart({"a": {1: 0.5, 2: None, 5: 0.0}, "b": {1: None}})
    assert {name: [(p.x, p.y) for p in line] for name, line in chart.lines.items()} == {
        "a": [(0, 0), (100, 100)]
    }
    assert line_chart({"a": {1: 0.5, 2: None}}) is None


def test_figures_are_worded_without_misleading():
    assert [share(v) for v in (0, 1e-5, 0.1234, 0.99999, 1)] == [
        *("0.0%", "<0.1%", "12.3%", ">99.9%", "100.0%")
    ]
    assert [duration(s) for s in (0.02, 3.14, 90, 600, 9 * 3600, 3 * 86_400)] == [
        *("0.02 s", "3.1 s", "90 s", "10 min", "9 hours", "3 days")
    ]
