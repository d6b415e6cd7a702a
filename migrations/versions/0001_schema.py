"""The first schema. Its statements are in the SQL files beside this one."""

import re
from pathlib import Path

from alembic import op

revision = "0001"
down_revision = None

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


def upgrade(user_id_type: str, item_id_type: str) -> None:
    connection = op.get_bind()
    dialect = connection.dialect.name
    user, item = user_id_type, item_id_type
    if dialect == "sqlite":
        user, item = SQLITE_IDS[user], SQLITE_IDS[item]
    words = WORDS[dialect] | {
        "user": user,
        "item": item,
        "user_id_type": user_id_type,
        "item_id_type": item_id_type,
        "user_argument": "bigint" if user == "integer" else user,  # takes either width
        "user_storage": "text" if user == "text" else "integer",
        "item_storage": "text" if item == "text" else "integer",
    }
    for name in (
        "tables",
        dialect,
        "views",
        "mirror",
        f"mirror_{dialect}",
        "dashboard",
        f"dashboard_{dialect}",
    ):
        script = Path(__file__).with_name(f"0001_{name}.sql").read_text("utf-8").format_map(words)
        for statement in filter(None, re.split(r"(?<=;)\n\n", script)):  # parted by a blank line
            connection.exec_driver_sql(statement, execution_options={"no_parameters": True})


def downgrade(**id_types: str) -> None:
    raise SystemExit("Going below the first schema would delete every rating. Nothing was changed.")
