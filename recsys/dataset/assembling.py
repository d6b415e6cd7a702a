"""From tables of rows to a data set, whether they come from a database, files or frames."""

from dataclasses import replace

import pandas as pd
import pyarrow as pa

from recsys.dataset.catalogue import Catalogue
from recsys.dataset.interactions import Interactions
from recsys.dataset.scale import Scale


def assemble(
    ratings: pa.Table, scale: Scale, items: pd.DataFrame, categories: pd.DataFrame
) -> Interactions:
    """From rows as the tables `ratings`, `items` and `item_categories` hold them."""
    known = Interactions.from_table(ratings, scale, pd.Index(items["item_id"]))
    return replace(known, catalogue=Catalogue.of(known.items, items, categories))
