"""From an experiment's settings to a list for each of its variants."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from recsys.errors import BadSettings
from recsys.ranking.blend import BLEND, SERVED, Blend, FittedInput, ListSpec
from recsys.ranking.variants import Variants, list_name
from recsys.settings import Settings
from recsys.training.choosing import Chosen
from recsys.training.fitting import Fitted, shaped

log = logging.getLogger("recsys")
POPULAR = "popular"
POPULAR_ITEMS = "popular_items"  # the input that has the scores of that view


def check_variants(settings: Settings, inputs: Chosen) -> None:
    known = [POPULAR, BLEND, *(name for name, each in inputs.items() if each.role == "model")]
    for name, shown in settings.experiment.variants.items() if settings.experiment else ():
        if isinstance(shown, str) and shown not in known:
            raise BadSettings(
                f'The variant "{name}" shows "{shown}", which this run does not train. Use one of'
                f" {', '.join(known)}, or add the model to the setting models."
            )


def with_variants(
    fitted: Fitted, inputs: Chosen, settings: Settings
) -> tuple[Blend, Variants | None]:
    blend, experiment = fitted.blend, settings.experiment
    if experiment is None:
        return blend, None
    if POPULAR in experiment.variants.values():
        popular = FittedInput(blend.popular, "popular", personal=False, own_list=False)
        blend = replace(blend, inputs={**blend.inputs, POPULAR_ITEMS: popular})
    for name, shown in experiment.variants.items():
        blend = blend.with_list(list_name(name), _list_of(name, shown, fitted, inputs, settings))
    shares = {variant.name: variant.share for variant in experiment.dealt}
    return blend, Variants(experiment.name, shares)


def _list_of(
    name: str, shown: str | Mapping[str, Any], fitted: Fitted, inputs: Chosen, settings: Settings
) -> ListSpec:
    usual = fitted.blend.lists[SERVED]
    if shown == BLEND:
        return usual
    if shown == POPULAR:
        return ListSpec({POPULAR_ITEMS: 1.0})
    if isinstance(shown, str):
        return shaped(ListSpec({shown: 1.0}), inputs, settings)
    own = settings.changed(shown)
    spec = shaped(fitted.learned, inputs, own)
    if own.max_per_group != settings.max_per_group:
        return replace(spec, max_per_group=own.max_per_group)
    if (spec.weights, spec.shifts) == (usual.weights, usual.shifts):
        log.warning('The settings of the variant "%s" change nothing in this run\'s lists.', name)
    return spec
