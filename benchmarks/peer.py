"""The job written by hand with `implicit`: python -m benchmarks.peer URL WEIGHT PENALTY

It reads `recsys.ratings` through Arrow, and writes lists, similar items and vectors to `by_hand`.
"""

import sys

import numpy as np
import pyarrow as pa
import scipy.sparse as sp
from adbc_driver_postgresql import dbapi
from implicit.als import AlternatingLeastSquares
from threadpoolctl import threadpool_limits

SWEEPS = 5


def as_rows(owners, ids, best):
    rows, ranks = np.indices(best[0].shape).reshape(2, -1)
    columns = {"item_id": ids.take(best[0].ravel()), "score": best[1].ravel()}
    return pa.table({"owner": owners.take(rows), "rank": (ranks + 1).astype("i4"), **columns})


def as_vectors(owners, matrix):
    vectors = pa.FixedSizeListArray.from_arrays(matrix.ravel(), matrix.shape[1])
    return pa.table({"owner": owners, "vector": vectors.cast(pa.list_(pa.float32()))})


def job(cursor, weight, penalty):
    cursor.execute("SELECT user_id, item_id, rating >= 4 FROM recsys.ratings")
    *ids, liked = cursor.fetch_arrow_table().columns
    users, items = (column.dictionary_encode().combine_chunks() for column in ids)
    cells = users.indices.to_numpy(), items.indices.to_numpy()
    rated = sp.csr_matrix((liked.to_numpy().astype("f4"), cells))  # a dislike is an explicit zero
    likes, users, items = rated.copy(), users.dictionary, items.dictionary
    likes.eliminate_zeros()

    als = AlternatingLeastSquares(64, penalty, weight, iterations=SWEEPS, random_state=0)
    als.fit(likes, show_progress=False)
    yield "lists", as_rows(users, items, als.recommend(np.arange(len(users)), rated, 50))
    yield "neighbours", as_rows(items, items, als.similar_items(np.arange(len(items)), 20))
    yield "users", as_vectors(users, als.user_factors)
    yield "items", as_vectors(items, als.item_factors)


if __name__ == "__main__":
    with threadpool_limits(1, "blas"), dbapi.connect(sys.argv[1]) as db, db.cursor() as cursor:
        cursor.execute("CREATE SCHEMA by_hand")
        for name, table in job(cursor, *map(float, sys.argv[2:])):
            cursor.adbc_ingest(name, table, db_schema_name="by_hand")
            cursor.execute(f"CREATE INDEX ON by_hand.{name} (owner)")
        db.commit()
