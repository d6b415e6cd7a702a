"""Ratings and items, from a file or a frame."""

from os import PathLike
from pathlib import Path
from typing import TypeAlias

import pandas as pd
import pyarrow as pa

from recsys.data import files, rules
from recsys.errors import BadData
from recsys.settings import Settings

Rows: TypeAlias = str | PathLike[str] | pd.DataFrame | pa.Table


def read_ratings(rows: Rows, settings: Settings, coded: bool = False) -> pa.Table:
    if isinstance(rows, str | PathLike):
        return files.read_ratings(Path(rows), settings.files, coded)
    table = rules.as_ratings(rows, settings.files)
    if not len(table):
        raise BadData("The frame holds no ratings.")
    return table


def read_items(rows: Rows, settings: Settings) -> pa.Table:
    if isinstance(rows, str | PathLike):
        return files.read_items(Path(rows), settings.files)
    return rules.as_items(rows, settings.files)
