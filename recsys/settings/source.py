from recsys.settings.section import Section


class SourceSettings(Section):
    pass
