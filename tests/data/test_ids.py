import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recsys.data.cells import exact_integers
from recsys.data.ids import as_id_type, infer_id_type
from recsys.errors import BadData

UUID = "0b1e6a52-77c4-4f0e-9d55-3a6c1f0e8b21"


def ids(*values):
    return pa.chunked_array([values])


def test_the_inferred_type_holds_every_id_as_it_is():
    assert infer_id_type(ids(1), ids(2)) == "bigint"
    assert infer_id_type(ids(UUID), ids(UUID)) == "uuid"
    assert infer_id_type(ids(UUID.upper())) == "text"
    assert infer_id_type(ids(1), ids("007")) == "text"
    assert infer_id_type(ids(1), ids(UUID)) == "text"


def test_ids_take_the_type_of_the_schema():
    assert as_id_type(ids(7), "text", "user_id") == ids("7")
    assert as_id_type(ids("7", str(-(2**31))), "integer", "user_id") == ids(7, -(2**31))
    spellings = ids(UUID.upper(), "{" + UUID + "}", UUID.replace("-", ""))
    assert as_id_type(spellings, "uuid", "user_id").to_pylist() == [UUID] * 3


@pytest.mark.parametrize(
    ("given_ids", "id_type", "misfit", "way_out"),
    [
        (ids("1", "2", "007", "x"), "bigint", "007", "new database.*item_id_type=text"),
        (
            ids(1, 2**31),
            "integer",
            "2147483648",
            "set item_id_type=bigint and run `recsys migrate`",
        ),
        (ids(UUID, "7"), "uuid", "7", "new database.*item_id_type=text"),
        (ids(7), "uuid", "7", "new database.*item_id_type=text"),
    ],
)
def test_an_id_that_does_not_fit_is_named_with_the_way_out(given_ids, id_type, misfit, way_out):
    with pytest.raises(BadData, match=f'"{misfit}".*{way_out}'):
        as_id_type(given_ids, id_type, "item_id")


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(st.text("019-+xXaf. e", max_size=4) | st.integers(-(2**64), 2**64).map(str))
def test_text_becomes_an_integer_only_if_it_prints_back_the_same(text):
    try:
        exact = str(int(text)) == text and -(2**63) <= int(text) < 2**63
    except ValueError:
        exact = False
    assert exact_integers(pa.array([text])) == (pa.array([int(text)]) if exact else None)
