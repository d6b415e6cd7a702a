"""`migrate`: creates or upgrades the schema."""

from dataclasses import dataclass

from recsys.db import migrating
from recsys.settings import Settings


@dataclass(frozen=True)
class Migrated:
    database: str
    before: str | None
    version: str
    widened: list[str]  # "user_id" and "item_id", if they went from integer to bigint


def migrate(settings: Settings) -> Migrated:
    database, before, widened = migrating.migrate(settings)
    return Migrated(database, before, migrating.REVISION, widened)
