"""Every built-in input. A file is imported at first use, so that light commands stay light."""

from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from recsys.models.contract import Input

# Each file declares INPUTS, and comes after those that it builds on. Its name is also that of its
# section of the settings.
FILES = (
    "lfm",
    "lfm_sgd",
    "user2vec",
    "sequence",
    "popular",
    "trending",
    "like_share",
    "newness",
    "next_item",
    "recent_taste",
    "rated_together",
    "category",
    "content",
    "words",
    "own_items",
    "selling",
    "baskets",
)


def declared_in(file: str) -> "list[Input]":
    inputs: list[Input] = import_module(f"recsys.models.{file}").INPUTS
    return inputs


@cache
def built_in() -> "dict[str, Input]":
    return {each.name: each for file in FILES for each in declared_in(file)}
