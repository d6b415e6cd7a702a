"""What is known about the items besides their ratings."""

import html
from dataclasses import dataclass

import numpy as np
import pandas as pd
import scipy.sparse as sp
from numpy.typing import NDArray
from propcache import cached_property

from recsys.compute.arrays import Floats, Ints
from recsys.dataset.terms import Terms

DESCRIPTION_READ = 2000  # characters, from its start
TITLE_READ = 500
COLUMNS = "title", "year", "description", "brand", "price", "group_id", "added_at"
_MARKUP = r"(?is)<style.*?(</style>|$)|<script.*?(</script>|$)|<[a-z/!][^<>]*(>|$)"


@dataclass(frozen=True)
class Catalogue:
    """Row by row as `Interactions.items`. Each series has the items' ids as its index."""

    titles: pd.Series  # the id, for an item without a title
    titled: NDArray[np.bool_]
    years: pd.Series
    category_names: pd.Index
    categories: sp.csr_array  # items × category names
    descriptions: pd.Series  # without HTML; "" for none
    brands: pd.Series  # "" for none
    prices: pd.Series  # NaN for none
    group_ids: pd.Series  # text; missing for none
    added: NDArray[np.int64]  # seconds since 1970; 0 if unknown
    encodings: Floats | None = None  # of each item's text, by `content.encoder`

    def __len__(self) -> int:
        return len(self.titles)

    @cached_property
    def terms(self) -> Terms:
        return Terms.of(self)

    @property
    def says_anything(self) -> bool:
        texts = (self.descriptions != "").any() or (self.brands != "").any()
        numbers = self.prices.notna().any() or self.years.notna().any()
        return bool(self.titled.any() or self.categories.nnz or texts or numbers)

    @classmethod
    def blank(cls) -> "Catalogue":
        nothing = pd.DataFrame(columns=["item_id", "category"])
        return cls.of(pd.Index([], "int64"), nothing, nothing)

    @classmethod
    def of(cls, items: pd.Index, described: pd.DataFrame, categories: pd.DataFrame) -> "Catalogue":
        """From the tables `items` and `item_categories`, of which any part may be absent."""
        rows = described.set_index("item_id").reindex(index=items, columns=COLUMNS)
        titles, groups = _text(rows["title"]).str.slice(0, TITLE_READ), _text(rows["group_id"])
        places = items.get_indexer(categories["item_id"])
        codes, names = pd.factorize(categories["category"][places >= 0], sort=True)
        cells = np.ones(len(codes), np.float32), (places[places >= 0], codes)
        prices = _number(rows["price"])
        return cls(
            titles.where(titles != "", items.to_series().astype("str")),
            (titles != "").to_numpy(bool),
            _number(rows["year"]),
            names,
            sp.csr_array(cells, (len(items), len(names))),
            _without_markup(_text(rows["description"]).str.slice(0, DESCRIPTION_READ)),
            _text(rows["brand"]),
            prices.where(np.isfinite(prices) & (prices >= 0)),
            groups.where(groups != ""),
            seconds_of(rows["added_at"]),
        )

    def rows(self, places: Ints | slice) -> "Catalogue":
        """Those at these places, with all the category names."""
        return Catalogue(
            self.titles.iloc[places],
            self.titled[places],
            self.years.iloc[places],
            self.category_names,
            self.categories[places],
            self.descriptions.iloc[places],
            self.brands.iloc[places],
            self.prices.iloc[places],
            self.group_ids.iloc[places],
            self.added[places],
            None if self.encodings is None else self.encodings[places],
        )


def _text(column: pd.Series) -> pd.Series:
    return column.astype("str").fillna("").str.strip()


def _number(column: pd.Series) -> pd.Series:
    """SQLite lets an application store text in any column."""
    return pd.to_numeric(column, errors="coerce").astype("float64")


def seconds_of(times: pd.Series) -> NDArray[np.int64]:
    moments = pd.to_datetime(times, utc=True).dt.tz_localize(None).to_numpy("datetime64[s]")
    return np.where(np.isnat(moments), 0, moments.astype(np.int64))


def _without_markup(texts: pd.Series) -> pd.Series:
    texts = texts.str.replace(_MARKUP, " ", regex=True)
    escaped = texts.str.contains(r"&#?\w+;")
    return texts.mask(escaped, texts[escaped].map(html.unescape)).astype("str").str.strip()
