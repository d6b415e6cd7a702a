"""Every setting. Arguments and flags come first, then RECSYS_* variables, then recsys.toml."""

import os
import re
import tomllib
from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, Field, PositiveFloat, PositiveInt, ValidationError
from pydantic_settings import (
    BaseSettings,
    InitSettingsSource,
    SettingsConfigDict,
    SettingsError,
)

from recsys.errors import BadSettings, MissingInput
from recsys.models.registry import FILES
from recsys.settings.events import EventSettings
from recsys.settings.experiment import ExperimentSettings
from recsys.settings.files import FileSettings
from recsys.settings.input_sections import InputSections, section_of
from recsys.settings.lists import ListSettings
from recsys.settings.section import IdType, Names, Section, keys_of
from recsys.settings.source import SourceSettings

DEFAULT_FILE = Path("recsys.toml")


class Settings(BaseSettings, InputSections, ListSettings):
    """`Settings(top_n=20, lfm={"factors": 32})`; a key may also be dotted, as in `--set`."""

    model_config = SettingsConfigDict(
        env_prefix="RECSYS_",
        env_nested_delimiter="__",
        env_ignore_empty=True,
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
    )

    config: Path | None = None
    db: str = Field("sqlite:///recsys.db", repr=False)
    db_schema: str = Field("recsys", pattern=r"^[A-Za-z_][A-Za-z0-9_]{0,62}$")
    user_id_type: IdType | None = None
    item_id_type: IdType | None = None
    scale: PositiveFloat | None = None
    like_threshold: float | None = None

    models: Names = ("lfm", "user2vec")
    top_n: int = Field(50, ge=1, le=1000)
    similar_n: int = Field(20, ge=1, le=200)
    topics: int = Field(20, ge=1, le=500)
    repeats: bool = False

    threads: PositiveInt | None = None
    cluster: str | None = None
    keep_runs: int = Field(3, ge=2)
    lease_seconds: float = Field(90, ge=1, le=86_400)
    retry_seconds: float = Field(30, ge=0)
    log_format: Literal["text", "json"] = "text"

    events: EventSettings = EventSettings()
    experiment: ExperimentSettings | None = None
    files: FileSettings = FileSettings()
    source: SourceSettings | None = None

    def __init__(self, **given: Any) -> None:
        _check_variables()
        try:
            super().__init__(**_nested(given))
        except ValidationError as error:
            raise BadSettings(_explain(error.errors()[0])) from None
        except SettingsError as error:
            raise BadSettings(f"A RECSYS_* variable cannot be read: {error}.") from None

    @classmethod
    def settings_customise_sources(  # type: ignore[override]
        cls, settings_cls: type[BaseSettings], init_settings: Any, env_settings: Any, **_: Any
    ) -> tuple[Any, ...]:
        named = init_settings.init_kwargs.get("config") or os.environ.get("RECSYS_CONFIG")
        # After `sudo -u`, the folder may be one that this user cannot even search.
        found = named or os.access(DEFAULT_FILE, os.F_OK)
        in_file = _read(Path(named or DEFAULT_FILE)) if found else {}
        return init_settings, env_settings, InitSettingsSource(settings_cls, _nested(in_file))

    def changed(self, changes: Mapping[str, Any]) -> Self:
        """With a variant's values, under dotted keys."""
        own = self.model_dump(include={*ListSettings.model_fields})
        return self.model_copy(update=dict(ListSettings(**_nested(own | dict(changes)))))

    def recorded(self) -> dict[str, Any]:
        """What a run keeps of its settings: nothing that may hold a password."""
        own = self.model_dump(mode="json", exclude={"config", "db", "files", "source"})
        sections = {
            file: (getattr(self, file) or section_of(file)()).model_dump() for file in FILES
        }
        return own | {file: values for file, values in sections.items() if values}


def keys() -> Iterator[str]:
    """Every key, dotted."""
    yield from keys_of(Settings, but=FILES)
    for file in FILES:
        yield from keys_of(section_of(file), f"{file}.")


def _read(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise MissingInput(f"{path}: {error.strerror}.") from None
    except ValueError as error:
        raise BadSettings(f"{path} is not valid TOML: {error}.") from None


def _nested(given: Mapping[str, Any], by_variant: bool = False) -> dict[str, Any]:
    """{"lfm-sgd.epochs": 5} as {"lfm_sgd": {"epochs": 5}}. A variant's name keeps its hyphens."""
    tree: dict[str, Any] = {}
    for key, value in given.items():
        name, _, rest = key.partition(".")
        name = name if by_variant else name.replace("-", "_")
        if isinstance(value, BaseModel):
            value = value.model_dump(exclude_unset=True)
        branch = {rest: value} if rest else value
        if isinstance(branch, Mapping):
            earlier = tree.get(name)
            merged = {**(earlier if isinstance(earlier, dict) else {}), **branch}
            branch = _nested(merged, not by_variant and name in ("variants", "shares"))
        tree[name] = branch
    return tree


def _check_variables() -> None:
    """Refuse a near miss. Others may be someone else's: Kubernetes sets RECSYS_SERVICE_HOST."""

    def spelled(some: Iterator[str]) -> list[str]:
        return [key.replace(".", "__").upper() for key in some]

    own = spelled(keys_of(Settings, but=FILES))
    for variable in os.environ:
        name = variable.removeprefix("RECSYS_").upper()
        if variable.startswith("RECSYS_") and name not in own:
            of_input = "__" in name or name.lower().startswith(FILES)
            known = spelled(keys()) if of_input else own
            if name not in known and (near := get_close_matches(name, known, 1, cutoff=0.85)):
                raise BadSettings(f"Unknown variable {variable}. Did you mean RECSYS_{near[0]}?")


def _explain(problem: Mapping[str, Any]) -> str:
    key = ".".join(part for part in problem["loc"] if isinstance(part, str))
    if problem["type"] != "extra_forbidden" and not (key in FILES and section_of(key) is Section):
        message = problem["msg"].removeprefix("Value error, ")
        shown = not key.endswith("db") and isinstance(problem["input"], str | int | float)
        shown = shown and not re.search(r"://|password", str(problem["input"]))
        value = f" is {problem['input']!r}" if shown else ""
        return f"Setting {key}{value}: {message[0].lower()}{message[1:]}."
    if isinstance(problem["input"], dict) and problem["input"]:
        key += f".{next(iter(problem['input']))}"
    nearest = _nearest(key)
    hint = f'Did you mean "{nearest}"?' if nearest else "docs/commands.md lists the settings."
    return f'Unknown setting "{key}". {hint}'


def _nearest(key: str) -> str | None:
    """The setting that it is a slip for, or that has its name in another section."""
    known = list(keys())
    name = key.rpartition(".")[2]
    namesakes = [other for other in known if other.rpartition(".")[2] == name]
    return next(iter(get_close_matches(key, known, 1, cutoff=0.8) or namesakes), None)
