"""The `[events]` section."""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import Field, field_validator

from recsys.settings.section import Section

Meaning = Literal["view", "cart", "purchase", "return", "like", "dislike", "ignore"]


class EventSettings(Section):
    keep_days: int | None = Field(None, ge=1, le=36_500)
    """`train` deletes the events that are this much older than the newest. None keeps all."""
    kinds: dict[str, Meaning] = Field(default_factory=dict)
    """What the words in a column of kinds or statuses mean, where they are not the usual ones."""

    @field_validator("kinds", mode="before")
    @classmethod
    def _undotted(cls, given: Any) -> Any:
        """A word such as `cart.add` has been taken for a dotted key."""
        while isinstance(given, Mapping) and any(isinstance(v, Mapping) for v in given.values()):
            given = {
                f"{word}.{rest}" if rest else word: meaning
                for word, value in given.items()
                for rest, meaning in (value if isinstance(value, Mapping) else {"": value}).items()
            }
        return given
