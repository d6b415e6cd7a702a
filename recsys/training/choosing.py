"""From the settings, or a caller's models, to the inputs of a run."""

import pkgutil
from collections.abc import Mapping
from dataclasses import replace
from difflib import get_close_matches

from recsys.errors import BadSettings
from recsys.models.contract import MOMENTS, Input, Model
from recsys.models.registry import FILES, built_in, declared_in
from recsys.ranking.blend import BLEND
from recsys.settings import Settings

OWN_PRIOR = dict.fromkeys(MOMENTS, 0.3)

# By the name that each has in the run. A caller may give a model any name.
Chosen = Mapping[str, Input]


def configured(settings: Settings) -> dict[str, Input]:
    """The built-in inputs. A file's section of the settings stands in for models of its class."""
    sections = {file: getattr(settings, file) for file in FILES}
    return {
        each.name: replace(each, model=section) if type(section) is type(each.model) else each
        for file, section in sections.items()
        for each in declared_in(file)
    }


def choose_inputs(settings: Settings, models: Mapping[str, Model] | None = None) -> Chosen:
    """`models`, or else the setting's; the baselines; `buy_again`'s; and a blend's signals."""
    known = configured(settings)
    models = models or {name: _model_named(name, known) for name in settings.models}
    _check(models)
    chosen = {name: _as_input(model) for name, model in models.items()}
    joining = ("baseline", "signal") if len(chosen) > 1 else ("baseline",)
    return chosen | {
        name: each
        for name, each in known.items()
        if each.role in joining or each.places_items or "again" in each.prior
        if name not in chosen
    }


def own_model(name: str) -> Model:
    """From `package.module:Class`."""
    try:
        own: Model = pkgutil.resolve_name(name)()
    except (ImportError, AttributeError, ValueError, TypeError) as error:
        raise BadSettings(
            f'Model "{name}" cannot be made: {error}. It must be a class that needs no arguments,'
            " in a module that is installed or on PYTHONPATH."
        ) from error
    if not hasattr(own, "fit"):
        raise BadSettings(f'Model "{name}" has no `fit` method.')
    return own


def _model_named(name: str, known: Chosen) -> Model:
    if ":" in name:
        return own_model(name)
    choices = [each.name for each in known.values() if each.role == "model"]
    if name not in choices:
        nearest = "".join(f' Did you mean "{n}"?' for n in get_close_matches(name, choices, 1))
        raise BadSettings(
            f'No model "{name}".{nearest} Use {", ".join(choices)} or package.module:Class.'
        )
    return known[name].model


def _as_input(model: Model) -> Input:
    """A built-in model keeps its declaration under any name."""
    for each in built_in().values():
        if each.role == "model" and isinstance(model, type(each.model)):
            return replace(each, model=model)
    return Input("own", model, OWN_PRIOR, role="model")


def _check(models: Mapping[str, Model]) -> None:
    if not models:
        raise BadSettings("No model is named. Name at least one, such as lfm.")
    if not isinstance(models, Mapping) or any(
        isinstance(model, type) or not hasattr(model, "fit") for model in models.values()
    ):
        raise BadSettings('Give models by name, as objects that have `fit`: {"lfm": Lfm()}.')
    reserved = {BLEND, *(name for name, each in built_in().items() if each.role == "baseline")}
    if taken := sorted(models.keys() & reserved):
        raise BadSettings(f'The name "{taken[0]}" is taken. Give the model another.')
