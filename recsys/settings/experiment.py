"""The `[experiment]` section."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self

from pydantic import PositiveFloat, ValidationError, field_validator, model_validator

from recsys.settings.lists import ListSettings
from recsys.settings.section import Section, keys_of

MOST_VARIANTS = 10
NAME = re.compile(r"\w[\w -]{0,62}")


@dataclass(frozen=True)
class Variant:
    name: str
    shows: str
    share: float


class ExperimentSettings(Section):
    name: str
    """Users are dealt by it, and its results are kept under it."""
    variants: dict[str, str | dict[str, Any]]
    """`popular`, `blend`, a model, or a table of other settings. The first is the control."""
    shares: dict[str, PositiveFloat] | None = None
    """Of the users, by variant. Equal by default."""

    @field_validator("name")
    @classmethod
    def _plain_name(cls, name: str) -> str:
        if not NAME.fullmatch(name):
            raise ValueError("a name is up to 63 letters, digits, spaces, _ and -")
        return name

    @field_validator("variants", mode="before")
    @classmethod
    def _known_variants(cls, given: Any) -> Any:
        if not isinstance(given, Mapping) or not 2 <= len(given) <= MOST_VARIANTS:
            raise ValueError(
                f"give 2 to {MOST_VARIANTS} variants, as in"
                ' { control = "popular", ours = "blend" }'
            )
        return {cls._plain_name(name): _checked(name, shown) for name, shown in given.items()}

    @model_validator(mode="after")
    def _whole_shares(self) -> Self:
        if self.shares is not None and self.shares.keys() != self.variants.keys():
            raise ValueError(f"`shares` must name just the variants: {', '.join(self.variants)}")
        if self.shares and abs((total := sum(self.shares.values())) - 1) > 0.011:
            raise ValueError(f"the shares add up to {total:g}, and must add up to 1")
        return self

    @property
    def dealt(self) -> list[Variant]:
        """All that must stay the same while the experiment runs."""
        shares = self.shares or dict.fromkeys(self.variants, 1.0)
        return [
            Variant(name, _described(shown), round(shares[name] / sum(shares.values()), 9))
            for name, shown in self.variants.items()
        ]


def _checked(variant: str, shown: Any) -> str | dict[str, Any]:
    """Other settings come back typed, under dotted keys."""
    if isinstance(shown, str):
        return shown
    if not isinstance(shown, Mapping):
        raise ValueError(f'"{variant}" must be "popular", "blend", a model, or a table of settings')
    may_vary = [*keys_of(ListSettings)]
    for key in (key for key, _ in _dotted(shown) if key not in may_vary):
        raise ValueError(
            f'"{variant}" sets {key}, which cannot differ between users. A variant may set'
            f" {', '.join(may_vary)}, and its name may hold no dot"
        )
    try:
        return dict(sorted(_dotted(ListSettings(**shown).model_dump(exclude_unset=True))))
    except ValidationError as error:
        problem = error.errors()[0]
        key = ".".join(map(str, problem["loc"]))
        raise ValueError(f'in "{variant}", {key}: {problem["msg"].lower()}') from None


def _dotted(tree: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in tree.items():
        if isinstance(value, Mapping):
            yield from _dotted(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _described(shown: str | Mapping[str, Any]) -> str:
    if isinstance(shown, str):
        return shown
    changes = ", ".join(f"{key} = {str(value).removesuffix('.0')}" for key, value in shown.items())
    return f"blend with {changes}" if changes else "blend"
