"""What every group of settings has in common."""

from collections.abc import Collection, Iterator
from typing import Annotated, Any, Literal, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict
from pydantic_settings import NoDecode

IdType = Literal["integer", "bigint", "text", "uuid"]


def _listed(given: Any) -> Any:
    """A list, one value, or values with commas between, as a flag or a variable gives them."""
    values = str(given).split(",") if isinstance(given, str | int | float) else given
    if isinstance(values, list | tuple):
        return tuple(dict.fromkeys(filter(None, (str(value).strip() for value in values))))
    return values


Names = Annotated[tuple[str, ...], NoDecode, BeforeValidator(_listed)]
Numbers = Annotated[tuple[float, ...] | None, NoDecode, BeforeValidator(_listed)]


class Section(BaseModel):
    """Typed, frozen settings that reject unknown keys."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        defer_build=True,
        use_attribute_docstrings=True,
    )


def keys_of(section: type[BaseModel], prefix: str = "", but: Collection[str] = ()) -> Iterator[str]:
    """Every key, dotted, `but` some of the section's own."""
    for name, field in section.model_fields.items():
        if name in but:
            continue
        kinds = [field.annotation, *get_args(field.annotation)]
        inner = next((k for k in kinds if isinstance(k, type) and issubclass(k, BaseModel)), None)
        yield from keys_of(inner, f"{prefix}{name}.") if inner else [prefix + name]
