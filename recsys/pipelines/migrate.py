"""`migrate`: creates or upgrades the schema."""

from dataclasses import dataclass

from recsys.db import migrating
from recsys.settings import Settings


@dataclass(frozen=True)
class Migrated:
    database: str
    before: str | None
    version: str


def migrate(settings: Settings) -> Migrated:
    return Migrated(*migrating.migrate(settings), migrating.REVISION)
