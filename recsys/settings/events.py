"""The `[events]` section."""

from pydantic import Field

from recsys.settings.section import Section


class EventSettings(Section):
    keep_days: int | None = Field(None, ge=1, le=36_500)
    """`train` deletes the events that are this much older than the newest. None keeps all."""
