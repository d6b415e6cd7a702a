"""The rows that a run publishes about items."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from recsys.compute.arrays import Flags, Ints
from recsys.dataset.catalogue import Catalogue
from recsys.dataset.columns import ids_of, list_columns, vector_column
from recsys.dataset.interactions import Interactions
from recsys.models.contract import PublishesItems
from recsys.ranking.by_category import popular_by_category
from recsys.ranking.lists import Lists
from recsys.ranking.similar_items import similar_items
from recsys.ranking.topics import NO_TOPIC, find_topics
from recsys.search.shortlist import NO_ITEM
from recsys.training.trained import SPARE, Trained


def near_items(
    trained: Trained, likes: Ints, catalogue: Catalogue, blocked: Flags, items: Ints | None = None
) -> tuple[Lists, float]:
    """Those similar to `items`, or to each, and the recall of the search."""
    return similar_items(trained.blend, likes, catalogue, blocked, trained.similar_n + SPARE, items)


def similar_rows(owners: pa.Array, near: Lists, ids: pa.Array) -> pa.Table:
    columns = list_columns(
        near.items, similar_item_id=(ids, near.items), score=near.scores, reason=near.reasons
    )
    return pa.table({"item_id": owners, **columns})


def category_rows(trained: Trained, catalogue: Catalogue, blocked: Flags) -> pa.Table:
    scores = trained.blend.popular.index.scores
    best = popular_by_category(
        catalogue, scores, blocked, trained.top_n + SPARE, trained.blend.groups
    )
    rows, places = np.nonzero(best.items != NO_ITEM)
    columns = {
        "category": pa.array(catalogue.category_names[rows].tolist(), pa.string()),
        "position": places + 1,
        "item_id": ids_of(trained.items).take(best.items[rows, places]),
        "score": best.scores[rows, places],
    }
    return pa.table(columns)


def item_rows(
    trained: Trained,
    ratings: Interactions,
    near: Lists,
    shown: Ints,
    most_topics: int,
) -> Iterator[tuple[str, pa.Table]]:
    """`near` are the similar items, and `shown` says in how many users' lists each item is."""
    blend, ids, likes = trained.blend, ids_of(ratings.items), ratings.like_counts
    popular, vectors, catalogue = blend.popular.index, blend.main_vectors, ratings.catalogue

    for each in blend.inputs.values():
        if isinstance(each.scorer, PublishesItems):
            yield from each.scorer.item_tables(ids, trained.similar_n + SPARE).items()

    for model, own in blend.published_vectors().items():
        columns = {"model": pa.repeat(model, len(ids)), "vector": vector_column(own)}
        yield "run_item_vectors", pa.table({"item_id": ids, **columns})

    yield "run_similar_items", similar_rows(ids, near, ids)
    yield "run_category_lists", category_rows(trained, catalogue, trained.blocked)
    omitted = ids.filter(trained.blocked)
    columns = {"item_id": omitted, "by_train": pa.repeat(True, len(omitted))}
    yield "run_omitted_items", pa.table(columns)

    topics = find_topics(vectors, blend.content, likes, catalogue, trained.blocked, most_topics)
    sizes = np.bincount(topics.of_items, minlength=1)[1:]
    labels = pa.array(topics.labels, pa.string())
    yield (
        "run_topics",
        pa.table({"topic_id": np.arange(len(sizes)) + 1, "label": labels, "size": sizes}),
    )

    groups = blend.grouping
    popular = groups.popular(popular, trained.blocked)
    columns = {
        "item_id": ids,
        "position": np.argsort(popular.order) + 1,
        "popularity": popular.scores,
        "ratings": ratings.rating_counts,
        "likes": likes,
        "average": pa.array(ratings.averages(), from_pandas=True),
        "times_recommended": shown,
        "topic_id": pa.array(topics.of_items, mask=topics.of_items == NO_TOPIC),
        "group_key": pa.array(groups.keys, mask=groups.keys == 0),
    }
    yield "run_items", pa.table(columns)
