"""The rows that a run publishes about users."""

from collections.abc import Iterator
from itertools import chain

import pandas as pd
import pyarrow as pa

from recsys.dataset.columns import ids_of, list_columns, vector_column
from recsys.dataset.interactions import Interactions
from recsys.models.contract import HasUserVectors, PublishesUsers
from recsys.publish.new_item_rows import audience_rows
from recsys.publish.profile_rows import user_profile_rows
from recsys.ranking.blend import AGAIN, SERVED
from recsys.ranking.lists import Lists
from recsys.ranking.new_items import Fit
from recsys.ranking.new_places import Offer, is_personal
from recsys.ranking.recommending import Recommendations, recommend
from recsys.ranking.request import Request
from recsys.training.trained import SPARE, Trained

Rows = list[tuple[str, pa.Table]]  # each for the table of that name


def user_rows(
    trained: Trained, request: Request, offer: Offer | None = None, audience: pd.Index | None = None
) -> Iterator[tuple[Rows, Interactions, Lists]]:
    """For each block of users: its rows, its histories, and the lists that it is shown.

    The users of `audience`, or else all, may later be offered the items that are added.
    """
    items, content = ids_of(offer.items if offer else trained.items), trained.blend.content
    fit = Fit(content) if content else None

    def take(block: Recommendations) -> tuple[Rows, Interactions, Lists]:
        served = offer.served(block) if offer else block.served(SERVED)
        rows, users = list(_rows(trained, block, served, items)), block.history.users
        if fit and is_personal(block.blend):
            own = slice(None) if audience is None else audience.get_indexer(users) >= 0
            rows.append(audience_rows(users[own], fit.of_users(block.by_content[own])))
        return rows, block.history, served.first(trained.top_n)

    def take_by_variant(block: Recommendations) -> tuple[Rows, Interactions, Lists]:
        if trained.variants is None:
            return take(block)
        parts, places = zip(*block.by_variant(trained.variants), strict=True)
        rows, _, shown = zip(*map(take, parts), strict=True)
        return [*chain(*rows)], block.history, Lists.joined(shown, places)

    return recommend(trained.blend, request, trained.top_n + SPARE, take_by_variant)


def _rows(
    trained: Trained, block: Recommendations, served: Lists, items: pa.Array
) -> Iterator[tuple[str, pa.Table]]:
    blend, users = trained.blend, ids_of(block.history.users)

    def keyed(model: str, **columns: pa.Array) -> pa.Table:
        return pa.table({"user_id": users, "model": pa.repeat(model, len(users)), **columns})

    shown = list_columns(
        served.items,
        item_id=(items, served.items),
        score=served.scores,
        reason=served.reasons,
        because_item_id=(items, served.because),
    )
    yield "run_lists", keyed(blend.name, **shown)
    yield "run_user_profiles", user_profile_rows(trained.profiler, block)
    if AGAIN in blend.lists:
        again = block.served(AGAIN)
        columns = list_columns(again.items, item_id=(items, again.items), score=again.scores)
        yield (
            "run_buy_again",
            pa.table({"user_id": users, **columns}).filter(again.items[:, 0] >= 0),
        )
    tables: dict[str, pa.Table] = {}
    for name, each in blend.inputs.items():
        if each.own_list and name in blend.models and name != blend.name:
            own = block.of(name, trained.top_n)
            columns = list_columns(own.items, item_id=(items, own.items), score=own.scores)
            yield "run_lists", keyed(name, **columns)
        if isinstance(each.scorer, HasUserVectors):
            vectors = vector_column(each.scorer.user_vectors(block.scoring(name).users))
            yield "run_user_vectors", keyed(name, vector=vectors)
        if isinstance(each.scorer, PublishesUsers) and not trained.with_guests:
            embedded = block.scoring(name).users
            tables = each.scorer.user_tables(users, embedded, trained.similar_n) | tables
    yield from tables.items()
