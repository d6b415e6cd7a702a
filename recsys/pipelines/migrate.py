"""`migrate`: creates or upgrades the schema."""

from dataclasses import dataclass

import sqlalchemy as sa

from recsys.db.connecting import connect
from recsys.db.database import Locked
from recsys.db.schema.tables import REVISION
from recsys.db.store import upgrade, version_of
from recsys.errors import TryLater
from recsys.settings import Settings


@dataclass(frozen=True)
class Migrated:
    database: str
    before: str | None
    version: str


def migrate(settings: Settings) -> Migrated:
    def run(connection: sa.Connection) -> Migrated:
        db.take_turn(connection)
        before = version_of(db, connection)
        try:
            with db.translating():
                upgrade(db, connection)
        except Locked as error:  # not tried again, since readers queue behind each attempt
            raise TryLater(str(error)) from None
        return Migrated(str(db), before, REVISION)

    with connect(settings) as db:
        return db.write(run)
