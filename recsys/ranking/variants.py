"""The lists that an experiment's variants are served."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from recsys.compute.arrays import Ints
from recsys.compute.validation import check_number, demand
from recsys.experiments.dealing import deal
from recsys.ranking.blend import SERVED, Blend


@dataclass(frozen=True)
class Variants:
    """Each one's list is among the blend's, under `list_name`."""

    experiment: str
    shares: Mapping[str, float]  # by variant

    tag = "variants/1"

    def check(self, items: int) -> None:
        names = self.experiment, *self.shares
        demand(len(names) > 2 and all(type(n) is str for n in names), "a variant is missing")
        for share in self.shares.values():
            check_number(share, 0, 1)

    def split(self, blend: Blend, users: pd.Index) -> Iterator[tuple[Blend, Ints]]:
        """For each variant that has any of the users: the blend that serves it, and their rows."""
        places = deal(self.experiment, self.shares.values(), users.tolist())
        for place, variant in enumerate(self.shares):
            if len(rows := np.flatnonzero(places == place).astype(np.int32)):
                yield blend.with_list(SERVED, blend.lists[list_name(variant)]), rows


def list_name(variant: str) -> str:
    return f"{SERVED}/{variant}"
