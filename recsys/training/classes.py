"""Which classes a stored run may hold: ours, and those of the models that are named locally."""

import dataclasses
import sys
from collections.abc import Iterable, Mapping
from typing import Any

from recsys.errors import BadModel, BadSettings
from recsys.models.contract import Model
from recsys.models.registry import built_in
from recsys.settings import Settings
from recsys.training.choosing import own_model

# The modules of the models that callers in this process have passed as objects.
_given: set[str] = set()


def allow(models: Iterable[Model]) -> None:
    _given.update(type(model).__module__ for model in models)


class Classes:
    """A user's class must be a dataclass that a named model's module has imported, or one in an
    imported module of that model's package."""

    def __init__(self, settings: Settings, core: Iterable[Any]) -> None:
        ours: list[Any] = [*core, *(kind for each in built_in().values() for kind in each.stores)]
        self.ours: Mapping[str, Any] = {kind.tag: kind for kind in ours}
        self._names = [name for name in settings.models if ":" in name]

    def tag_of(self, kind: type) -> str:
        """A user's subclass of one of ours inherits the tag, but is not stored under it."""
        tags = (tag for tag, ours in self.ours.items() if ours is kind)
        return next(tags, f"{kind.__module__}:{kind.__qualname__}")

    def class_of(self, tag: str) -> Any:
        if ":" not in tag:
            if tag not in self.ours:
                raise ValueError(f"{tag[:100]!r} is no kind of part that this version knows")
            return self.ours[tag]
        named = self._named_modules()
        module, _, path = tag.partition(":")
        found: Any = sys.modules.get(module)
        for name in path.split("."):  # not getattr, which a module may answer by importing
            found = getattr(found, "__dict__", {}).get(name)
        if isinstance(found, type) and dataclasses.is_dataclass(found):
            package = found.__module__.partition(".")[0]
            for name in named:
                imported = any(found is value for value in vars(sys.modules[name]).values())
                if package != "recsys" and (imported or package == name.partition(".")[0]):
                    return found
        raise BadModel(
            f"The run's models hold the class {tag[:200]!r}, which belongs to no model named here."
            " Name its model in the setting models, in recsys.toml or RECSYS_MODELS: `train"
            " --models` alone does not reach other jobs. That model's module must define or import"
            " the class. Or run `recsys train`."
        )

    def _named_modules(self) -> set[str]:
        try:
            named = {type(own_model(name)).__module__ for name in self._names}
        except BadSettings as error:
            raise BadModel(str(error)) from None
        return (named | _given) & sys.modules.keys()
