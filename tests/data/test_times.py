from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recsys.errors import BadData

MOMENT = datetime(2024, 3, 14, 13, 20, 30, tzinfo=UTC)
MIDNIGHT = datetime(2024, 3, 14, tzinfo=UTC)


@pytest.fixture(scope="module")
def times_of(ratings_of):
    def read(*times, **settings):
        content = "user\titem\ttime\n" + "".join(f"1\t2\t{time}\n" for time in times)
        return ratings_of(content, **settings)["rated_at"].to_pylist()

    return read


SPELLINGS = [
    "1710422430",
    "1710422430.0",
    "1710422430000",
    "1710422430000000",
    "1710422430000000000",
    "2024-03-14T13:20:30",
    "2024-03-14 13:20:30Z",
    "2024-03-14 14:20:30+01",
    "2024-03-14T18:50:30.000000000+05:30",
    "2024-03-14 13:20:30 UTC",
    "2024/03/14 13:20:30",
    "14.03.2024, 13:20:30",
    "14 Mar 2024 13:20:30",
    "March 14th, 2024 at 1:20:30 pm",
    "Thu, 14 Mar 2024 08:20:30 -0500",
    "Thu Mar 14 13:20:30 +0000 2024",
    "Thu Mar 14 2024 14:20:30 GMT+0100 (Central European Standard Time)",
    "20240314T132030Z",
]


@pytest.mark.parametrize(
    "spelling", [*SPELLINGS, "3/14/24 1:20:30 PM", "20240314132030", "45365.5559027778"]
)
def test_each_spelling_is_the_same_instant(times_of, spelling):
    assert times_of(spelling) == [MOMENT]
    assert times_of("", spelling, "NULL", "0000-00-00 00:00:00") == [None, MOMENT, None, None]


def test_spellings_may_be_mixed(times_of):
    assert set(times_of(*SPELLINGS)) == {MOMENT}


@pytest.mark.parametrize("day", ["2024-03-14", "20240314", "45365", "14-Mar-24", "14/3/2024"])
def test_a_date_is_its_midnight(times_of, day):
    assert times_of(day) == [MIDNIGHT]


def test_far_times_are_kept_as_given(times_of):
    assert [time.year for time in times_of(0, 1710422430, 4070908800)] == [1970, 2024, 2099]


def test_one_date_settles_the_order_for_all(times_of):
    assert [time.month for time in times_of("03/04/2024", "14/04/2024", "2024-03-04")] == [4, 4, 3]
    assert [time.month for time in times_of("03/04/2024", "04/14/2024")] == [3, 4]


def test_a_setting_settles_the_order(times_of):
    assert times_of("03/04/2024", day_first=True)[0].month == 4
    assert times_of("03/04/2024", day_first=False)[0].month == 3
    assert times_of("14/03/24", day_first=True) == [MIDNIGHT]
    assert times_of("240314", time_format="%y%m%d") == [MIDNIGHT]


def test_the_zone_setting_applies_only_to_times_that_state_none(times_of):
    local = ["2024-03-14 09:20:30", "14 Mar 2024 9:20:30 AM", "2024-03-14 09:20:30 EDT"]
    for spelling in [*local, "2024-03-14 13:20:30Z", "1710422430"]:
        assert times_of(spelling, time_zone="America/New_York") == [MOMENT]


@pytest.mark.parametrize(
    ("times", "chosen", "message"),
    [
        (["03/04/2024", "05/06/2024"], {}, 'line 2: time "03/04/2024" .*files.day_first'),
        (["24-03-14"], {}, "files.day_first"),
        (["14/03/2024", "03/15/2024"], {}, 'line 3: .* month first, .*"14/03/2024"'),
        (["14/03/2024"], {"day_first": False}, "day first, .*files.day_first"),
        (["2024-03-14 10:00 CST"], {}, "files.time_zone"),
        (["2024-03-14"], {"time_format": "%d.%m.%Y"}, "does not match files.time_format"),
        *(
            (["2024-03-14", bad], {}, "line 3: time .* is not a time")
            for bad in [
                *("yesterday", "now", "March 14", "10:20", "5", "2024-02-30", "2024-13-01"),
                *("2024-03-14 25:00", "2024-03-14 10:205", "14 Mar 2024 10.20.30", "9" * 19),
            ]
        ),
    ],
)
def test_an_unclear_time_is_refused_with_its_cause(times_of, times, chosen, message):
    with pytest.raises(BadData, match=message):
        times_of(*times, **chosen)


@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(
    st.lists(st.datetimes(datetime(1971, 1, 1), datetime(2099, 1, 1)), min_size=1, max_size=5),
    st.sampled_from(["%d/%m/%Y %H:%M:%S.%f", "%b %d, %Y %I:%M:%S.%f %p", "%Y.%m.%d %H:%M:%S,%f"]),
)
def test_printed_times_are_read_back(times_of, times, pattern):
    read = times_of(*(time.strftime(pattern) for time in times), day_first=True)
    assert read == [time.replace(tzinfo=UTC) for time in times]
