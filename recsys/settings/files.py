"""The `[files]` section: what a file or frame cannot say about itself."""

from recsys.settings.section import Section


class FileSettings(Section):
    pass
