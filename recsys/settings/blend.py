"""The `[blend]` section."""

from pydantic import Field

from recsys.settings.section import Section


class BlendSettings(Section):
    trending: float = Field(1, ge=0, le=10)
    """Scales how much fashion counts. 0 leaves taste alone."""
