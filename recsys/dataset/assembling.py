"""From tables of rows to a data set, whether they come from a database, files or frames."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from recsys.dataset.catalogue import Catalogue
from recsys.dataset.grouping import by_user
from recsys.dataset.interactions import Interactions
from recsys.dataset.logs import by_owner, is_browsing, values_of_kinds
from recsys.dataset.scale import Scale
from recsys.errors import BadData

MOST_ROWS = 2_000_000_000  # positions are 32-bit


def assemble(
    ratings: pa.Table,
    events: pa.Table | None,
    scale: Scale,
    items: pd.DataFrame,
    categories: pd.DataFrame,
) -> Interactions:
    """From rows as the tables of these names, and `item_categories`, hold them."""
    browsing = events is not None and len(events) > 0 and is_browsing(len(ratings), events)
    known = histories(ratings, events, scale, browsing, pd.Index(items["item_id"]))
    return replace(known, catalogue=Catalogue.of(known.items, items, categories))


def histories(
    ratings: pa.Table,
    events: pa.Table | None,
    scale: Scale,
    browsing: bool = False,
    listed: pd.Index | None = None,
) -> Interactions:
    """From rows in any order, with one rating for a pair. `listed` items get a column too."""
    if (count := len(ratings) + len(events or ())) > MOST_ROWS:
        raise BadData(f"{count:,} ratings and events are past the limit of {MOST_ROWS:,}.")
    if not events:
        users, items, parts = by_user(ratings, listed)
        return Interactions(users, items, scale, *parts)
    users, items, own, others = by_owner(ratings, events, listed, values_of_kinds(scale, browsing))
    guests = None
    if others:  # their ids are such as no user can have
        ids = pd.Index(np.arange(len(others["starts"]) - 1) + 0.5)
        guests = Interactions(ids, items, scale, **others, browsing=browsing)
    return Interactions(users, items, scale, **own, browsing=browsing, guests=guests)
