"""The first upgrade. Its statements are in the SQL files beside this one, a file for each topic.

`0002_TOPIC.sql` runs on both databases, and `0002_TOPIC_postgresql.sql` or `0002_TOPIC_sqlite.sql`
on one. They run in the order of their names. A blank line after a `;` ends a statement, and a
word in braces stands for its entry in `_words`.

It imports no running code, so that the revision does the same in every later release.
"""

import re
from pathlib import Path

import sqlalchemy as sa
from alembic import op
from recsys.migrations import stored_models_0002  # type: ignore[import-not-found]

revision = "0002"
down_revision = "0001"

WORDS = {
    "postgresql": {
        "time": "timestamptz",
        "json": "jsonb",
        "vector": "real[]",
        "bytes": "bytea",
        "double": "double precision",
        "clustered": "",
    },
    "sqlite": {
        "time": "text",
        "json": "json",
        "vector": "json",
        "bytes": "blob",
        "double": "double",
        "clustered": "WITHOUT ROWID",
    },
}
SQLITE_IDS = {"integer": "bigint", "bigint": "bigint", "text": "text", "uuid": "text"}


def upgrade(**first_id_types: str) -> None:
    connection = op.get_bind()
    stored_models_0002.convert_all(connection)  # first, since it is slow and locks out no reader
    words = _words(connection)
    others = tuple(f"_{dialect}" for dialect in WORDS if dialect != connection.dialect.name)
    for file in sorted(Path(__file__).parent.glob("0002_*.sql")):
        if not file.stem.endswith(others):
            script = file.read_text("utf-8").format_map(words)
            for statement in filter(None, re.split(r"(?<=;)\n\n", script)):
                connection.exec_driver_sql(statement, execution_options={"no_parameters": True})


def _words(connection: sa.Connection) -> dict[str, object]:
    dialect = connection.dialect.name
    id_types = connection.exec_driver_sql("SELECT user_id_type, item_id_type FROM recsys_state")
    user, item = (SQLITE_IDS[kind] if dialect == "sqlite" else kind for kind in id_types.one())
    return {
        **WORDS[dialect],
        "user": user,
        "item": item,
        "user_argument": "bigint" if user == "integer" else user,  # takes either width
        "user_storage": "text" if user == "text" else "integer",
        "item_storage": "text" if item == "text" else "integer",
    }


def downgrade(**first_id_types: str) -> None:
    raise SystemExit("This upgrade cannot be undone. Restore the backup from before it.")
