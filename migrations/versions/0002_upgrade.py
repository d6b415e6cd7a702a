"""The first upgrade. Its statements are in the SQL files beside this one, a file for each topic.

`0002_TOPIC.sql` runs on both databases, and `0002_TOPIC_postgresql.sql` or `0002_TOPIC_sqlite.sql`
on one. They run in the order of their names. A blank line after a `;` ends a statement, and a
word in braces stands for its entry in `_words`.

It imports no running code but an error, so that the revision does the same in every later release.
"""

import re
from pathlib import Path

import sqlalchemy as sa
from alembic import op
from recsys.migrations import profile_scores_0002, stored_models_0002  # type: ignore

from recsys.errors import WrongSchema

revision = "0002"
down_revision = "0001"


class Call(str):
    """A word that takes an expression: `{count:users}` puts `users` in the place of `?`."""

    def __format__(self, expression: str) -> str:
        return self.replace("?", expression)


WORDS = {
    "postgresql": {
        "time": "timestamptz",
        "json": "jsonb",
        "vector": "real[]",
        "integers": "integer[]",
        "bytes": "bytea",
        "double": "double precision",
        "clustered": "",
        "or_replace": "OR REPLACE",
        "count": Call("to_char(round(?), 'FM999,999,999,990')"),
        "score": Call("to_char(?, 'FM0.000')"),
        "share": Call("to_char(100 * ?, 'FM990.0%')"),
    },
    "sqlite": {
        "time": "text",
        "json": "json",
        "vector": "json",
        "integers": "json",
        "bytes": "blob",
        "double": "double",
        "clustered": "WITHOUT ROWID",
        "or_replace": "",  # so the view must have been dropped
        "count": Call("printf('%,d', round(?))"),
        "score": Call("printf('%.3f', ?)"),
        "share": Call("printf('%.1f%%', 100 * ?)"),
    },
}
NEW_ITEM_COLUMNS = "description", "brand", "price", "group_id", "added_at"
SQLITE_IDS = {"integer": "bigint", "bigint": "bigint", "text": "text", "uuid": "text"}
RELATIONS = sa.text("""
    SELECT array_agg(oid) FROM pg_class
    WHERE relnamespace = quote_ident(current_schema())::regnamespace
""")
# Only GRANT … ON ALL TABLES reaches the internal change_queue. A role that has it, such as the
# one that runs `status`, needs it on the new tables too. To dump them, it must read sequences.
INHERITED_GRANTS = sa.text("""
    SELECT format(
        'GRANT %s ON %s TO %s',
        privilege_type, new.oid::regclass, coalesce(nullif(grantee, 0)::regrole::text, 'PUBLIC')
    )
    FROM pg_class AS queue, aclexplode(queue.relacl), pg_class AS new
    WHERE queue.oid = 'change_queue'::regclass AND new.relnamespace = queue.relnamespace
      AND (new.relkind IN ('r', 'v') OR new.relkind = 'S' AND privilege_type = 'SELECT')
      AND new.oid <> ALL (CAST(:old AS oid[]))
""")


def upgrade(**first_id_types: str) -> None:
    connection = op.get_bind()
    _check_item_columns(connection)
    stored_models_0002.convert_all(connection)  # first, since it is slow and locks out no reader
    words = _words(connection)
    old = connection.scalar(RELATIONS) if connection.dialect.name == "postgresql" else None
    others = tuple(f"_{dialect}" for dialect in WORDS if dialect != connection.dialect.name)
    for file in sorted(Path(__file__).parent.glob("0002_*.sql")):
        if not file.stem.endswith(others):
            script = file.read_text("utf-8").format_map(words)
            for statement in filter(None, re.split(r"(?<=;)\n\n", script)):
                connection.exec_driver_sql(statement, execution_options={"no_parameters": True})
    for grant in connection.scalars(INHERITED_GRANTS, {"old": old}).all() if old else ():
        connection.exec_driver_sql(grant, execution_options={"no_parameters": True})


def _check_item_columns(connection: sa.Connection) -> None:
    """An application may have added a column of its own, which loads must not overwrite."""
    columns = connection.exec_driver_sql("SELECT * FROM items WHERE 1 = 0").keys()
    if taken := [name for name in columns if name.lower() in NEW_ITEM_COLUMNS]:
        raise WrongSchema(
            f"The table items has columns of your own that this version adds: {', '.join(taken)}."
            " Rename them, run `recsys migrate`, and copy their values. Nothing was changed."
        )


def _words(connection: sa.Connection) -> dict[str, object]:
    dialect = connection.dialect.name
    id_types = connection.exec_driver_sql("SELECT user_id_type, item_id_type FROM recsys_state")
    user, item = (SQLITE_IDS[kind] if dialect == "sqlite" else kind for kind in id_types.one())
    return {
        **WORDS[dialect],
        **profile_scores_0002.parts(dialect),
        "user": user,
        "item": item,
        "items": "json" if dialect == "sqlite" else f"{item}[]",
        "user_argument": "bigint" if user == "integer" else user,  # takes either width
        "item_argument": "bigint" if item == "integer" else item,
        "user_storage": "text" if user == "text" else "integer",
        "item_storage": "text" if item == "text" else "integer",
    }


def downgrade(**first_id_types: str) -> None:
    raise SystemExit("This upgrade cannot be undone. Restore the backup from before it.")
