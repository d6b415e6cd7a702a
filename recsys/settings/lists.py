"""The settings that shape a list once the models are trained. A variant may change these."""

from pydantic import Field

from recsys.settings.blend import BlendSettings
from recsys.settings.section import Section


class ListSettings(Section):
    blend: BlendSettings = BlendSettings()
    max_per_group: int = Field(2, ge=0, le=10)
