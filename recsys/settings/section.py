"""What every group of settings has in common."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

IdType = Literal["integer", "bigint", "text", "uuid"]


class Section(BaseModel):
    """Typed, frozen settings that reject unknown keys."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        defer_build=True,
        use_attribute_docstrings=True,
    )
