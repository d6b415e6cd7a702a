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
        "not_over": "until > statement_timestamp()",
    },
    "sqlite": {
        "time": "text",
        "json": "json",
        "vector": "json",
        "bytes": "blob",
        "double": "double",
        "clustered": "WITHOUT ROWID",
        "not_over": "julianday(until) > julianday('now')",
    },
}
SQLITE_IDS = {"integer": "bigint", "bigint": "bigint", "text": "text", "uuid": "text"}
# Whether the item of `entry` may be shown to the user of `owner`.
MAY_BE_SHOWN = """
    NOT EXISTS (SELECT 1 FROM blocked_items WHERE item_id = entry.item_id)
    AND NOT EXISTS (
        SELECT 1 FROM hidden_items
        WHERE user_id = {owner}.user_id AND item_id = entry.item_id
          AND (until IS NULL OR {not_over})
    )
    AND NOT EXISTS (
        SELECT 1 FROM ratings
        WHERE user_id = {owner}.user_id AND item_id = entry.item_id
          AND (NOT (SELECT repeats FROM recsys_state)
               OR rating < (SELECT like_threshold FROM recsys_state))
    )"""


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
        "may_be_shown": {
            owner: MAY_BE_SHOWN.format(owner=owner, **WORDS[dialect])
            for owner in ("list", "entry", "recommend")
        },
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
