"""The settings that shape a list once the models are trained. A variant may change these."""

from recsys.settings.blend import BlendSettings
from recsys.settings.section import Section


class ListSettings(Section):
    blend: BlendSettings = BlendSettings()
