"""Runs the revisions in one transaction: recsys's own, or one opened from the settings."""

import sys

import sqlalchemy as sa
from alembic import context

from recsys.db.connecting import connect
from recsys.db.database import Database
from recsys.db.tables import VERSION_TABLE
from recsys.errors import RecsysError
from recsys.settings import Settings


def run(db: Database, connection: sa.Connection) -> None:
    db.take_turn(connection)
    db.prepare_for_schema(connection)
    user, item = context.config.attributes.get("id_types", ("bigint", "bigint"))
    context.configure(
        connection,
        version_table=VERSION_TABLE,
        version_table_schema=db.schema,
        transactional_ddl=True,
    )
    context.run_migrations(
        user_id_type=db.settings.user_id_type or user, item_id_type=db.settings.item_id_type or item
    )


if "connection" in context.config.attributes:
    run(context.config.attributes["db"], context.config.attributes["connection"])
else:
    try:
        with connect(Settings()) as database, database.writing() as opened:
            run(database, opened)
    except RecsysError as error:
        print(error, file=sys.stderr)
        raise SystemExit(error.exit_code) from None
