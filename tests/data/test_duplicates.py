import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st

from recsys.data.duplicates import one_per_item, one_per_pair


def table(rows, id_type="int64"):
    types = {"user_id": id_type, "item_id": id_type, "rating": "double"}
    schema = pa.schema({**types, "rated_at": pa.timestamp("us", "UTC")})
    return pa.Table.from_pylist([dict(zip(schema.names, r, strict=True)) for r in rows], schema)


def test_the_newer_rating_wins_in_either_order():
    january, march = (1, 2, 5, 100), (1, 2, 1, 300)
    assert one_per_pair(table([january, march])) == table([march])
    assert one_per_pair(table([march, january])) == table([march])


def test_a_review_beats_a_later_purchase():
    assert one_per_pair(table([(1, 2, 1, 100), (1, 2, None, 300)])) == table([(1, 2, 1, 100)])


def test_a_sorted_table_without_repeats_is_not_copied():
    ratings = table([(1, 2, 3, 4), (1, 3, 3, 4), (2, 1, 3, 4)])
    assert one_per_pair(ratings) is ratings


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(
    st.sampled_from([[0, 1, 2], [-(2**63), 5, 2**63 - 1], ["7", "007", "é"]]).flatmap(
        lambda ids: st.lists(
            st.tuples(
                st.sampled_from(ids),
                st.sampled_from(ids[:2]),
                st.none() | st.integers(0, 99),
                st.none() | st.integers(-1, 2),
            ),
            min_size=1,
            max_size=25,
        )
    )
)
def test_one_table_gives_what_loading_each_row_in_turn_would(rows):
    kept = {}
    for user, item, rating, time in rows:
        if (user, item) in kept:
            *_, old_rating, old_time = kept[user, item]
            if (old_rating is None) != (rating is None):
                if rating is None:
                    continue
            elif None not in (time, old_time) and time < old_time:
                continue
        kept[user, item] = (user, item, rating, time)
    id_type = "string" if isinstance(rows[0][0], str) else "int64"
    chunked = pa.concat_tables([table(rows[:3], id_type), table(rows[3:], id_type)])
    assert one_per_pair(chunked) == table([kept[pair] for pair in sorted(kept)], id_type)


def test_the_last_row_for_an_item_wins():
    items = pa.table({"item_id": ["b", "a", "b"], "title": ["old", "only", "new"]})
    assert one_per_item(items).to_pydict() == {"item_id": ["a", "b"], "title": ["only", "new"]}
