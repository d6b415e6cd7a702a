"""What is known about the items besides their ratings."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import scipy.sparse as sp


@dataclass(frozen=True)
class Catalogue:
    """Row by row as `Interactions.items`."""

    titles: pd.Series  # the id, for an item without a title
    years: pd.Series
    category_names: pd.Index
    categories: sp.csr_array  # items × category names

    @classmethod
    def blank(cls) -> "Catalogue":
        nothing = pd.Series([], dtype="str")
        return cls(nothing, nothing.astype("float64"), pd.Index(nothing), sp.csr_array((0, 0)))

    @classmethod
    def of(cls, items: pd.Index, described: pd.DataFrame, categories: pd.DataFrame) -> "Catalogue":
        """From rows of the tables `items` and `item_categories`."""
        rows = described.set_index("item_id").reindex(items)
        titles = rows["title"].astype("str").fillna(items.to_series().astype("str"))
        places = items.get_indexer(categories["item_id"])
        codes, names = pd.factorize(categories["category"][places >= 0], sort=True)
        cells = np.ones(len(codes), np.float32), (places[places >= 0], codes)
        matrix = sp.csr_array(cells, (len(items), len(names)))
        return cls(titles, rows["year"].astype("float64"), names, matrix)
