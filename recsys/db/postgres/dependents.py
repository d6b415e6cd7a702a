"""Sets aside the views and functions over some columns, so that those can change their type.

Postgres refuses that change under a view. So each such object, whoever owns it, is dropped and then
made again from the catalogue. Nothing is dropped by CASCADE: an object that is not handled here
stops the transaction, and is not lost.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import sqlalchemy as sa

from recsys.errors import NotAllowed

# What needs the columns, at any remove. Each object comes after all that it needs.
DEPENDENTS = sa.text("""
    WITH RECURSIVE need AS (
        SELECT CASE WHEN ev_class IS NULL THEN classid ELSE 'pg_class'::regclass END AS class,
               coalesce(ev_class, objid) AS id,
               CASE WHEN typrelid > 0 THEN 'pg_class'::regclass ELSE refclassid END AS on_class,
               coalesce(nullif(typrelid, 0), refobjid) AS on_id, refobjsubid AS on_column
        FROM pg_depend
        LEFT JOIN pg_rewrite AS rule
          ON classid = 'pg_rewrite'::regclass AND rule.oid = objid AND rulename = '_RETURN'
        LEFT JOIN pg_type ON refclassid = 'pg_type'::regclass AND pg_type.oid = refobjid
        WHERE deptype = 'n' AND (ev_class IS NOT NULL OR classid = 'pg_proc'::regclass)
    ), found AS (
        SELECT class, id, 1 AS depth
        FROM need JOIN pg_attribute ON attrelid = on_id AND attnum = on_column
        WHERE on_class = 'pg_class'::regclass
          AND (attrelid, attname) IN (
              SELECT * FROM unnest(CAST(:tables AS regclass[]), CAST(:columns AS name[]))
          )
        UNION
        SELECT need.class, need.id, depth + 1
        FROM found JOIN need ON (on_class, on_id) = (found.class, found.id)
        WHERE (need.class, need.id) <> (found.class, found.id)
    )
    SELECT class::oid, id, upper(type) AS kind, identity AS name, owner::regrole::text,
           pg_has_role(owner, 'USAGE') AS is_ours
    FROM (SELECT class, id, max(depth) AS depth FROM found GROUP BY class, id) AS deepest,
         pg_identify_object(class, id, 0),
         LATERAL (
             SELECT relowner FROM pg_class WHERE tableoid = class AND oid = id
             UNION ALL SELECT proowner FROM pg_proc WHERE tableoid = class AND oid = id
         ) AS owned (owner)
    ORDER BY depth, identity
""")
# The statements that make an object again, but for its grants.
DEFINITION = sa.text("""
    WITH relation AS (
        SELECT * FROM pg_class WHERE tableoid = CAST(:class AS oid) AND oid = CAST(:id AS oid)
    ), given (kind, name) AS (VALUES (CAST(:kind AS text), CAST(:name AS text)))
    SELECT statement FROM given, LATERAL (
        SELECT 1, pg_get_functiondef(oid)
        FROM pg_proc WHERE tableoid = CAST(:class AS oid) AND oid = CAST(:id AS oid)
        UNION ALL
        SELECT 1, format(
            'CREATE %s %s %s AS %s %s',
            kind, name, 'WITH (' || array_to_string(reloptions, ', ') || ')',
            rtrim(pg_get_viewdef(oid), ';'), CASE WHEN relkind = 'm' THEN 'WITH NO DATA' END
        ) FROM relation
        UNION ALL
        SELECT 2, format('ALTER %s %s OWNER TO %s', kind, name, CAST(:owner AS text))
        UNION ALL
        SELECT 3, 'REFRESH MATERIALIZED VIEW ' || name
        FROM relation WHERE relkind = 'm' AND relispopulated
        UNION ALL
        SELECT 4, pg_get_indexdef(indexrelid) FROM relation JOIN pg_index ON indrelid = oid
        UNION ALL
        SELECT 4, pg_get_triggerdef(t.oid)
        FROM relation JOIN pg_trigger AS t ON tgrelid = relation.oid
        UNION ALL
        SELECT 4, pg_get_ruledef(rule.oid)
        FROM relation JOIN pg_rewrite AS rule ON ev_class = relation.oid AND rulename <> '_RETURN'
        UNION ALL
        SELECT 4, format(
            'ALTER VIEW %s ALTER %I SET DEFAULT %s', name, attname, pg_get_expr(adbin, adrelid)
        )
        FROM relation JOIN pg_attrdef ON adrelid = relation.oid
        JOIN pg_attribute ON attrelid = adrelid AND attnum = adnum
        UNION ALL
        SELECT 4, format(
            'COMMENT ON %s %s IS %L', CASE objsubid WHEN 0 THEN kind ELSE 'COLUMN' END,
            (pg_identify_object(classoid, objoid, objsubid)).identity, description
        )
        FROM pg_description WHERE classoid = CAST(:class AS oid) AND objoid = CAST(:id AS oid)
    ) AS steps (step, statement)
    ORDER BY step
""")
# The statements that give and take back each grant on an object, found by its name.
GRANTS = sa.text("""
    WITH given (kind, name) AS (VALUES (CAST(:kind AS text), CAST(:name AS text))),
    relation AS (SELECT CASE WHEN kind ~ 'VIEW' THEN name::regclass END AS id FROM given),
    routine AS (SELECT CASE WHEN kind !~ 'VIEW' THEN name::regprocedure END AS id FROM given),
    granted (columns, target, acl) AS (
        SELECT '', 'TABLE', coalesce(relacl, acldefault('r', relowner))
        FROM relation JOIN pg_class ON oid = id
        UNION ALL
        SELECT format('(%I)', attname), 'TABLE', attacl
        FROM relation JOIN pg_attribute ON attrelid = id
        UNION ALL
        SELECT '', 'ROUTINE', coalesce(proacl, acldefault('f', proowner))
        FROM routine JOIN pg_proc ON oid = id
    )
    SELECT format('GRANT %s TO %s', what, role)
               || CASE WHEN is_grantable THEN ' WITH GRANT OPTION' ELSE '' END AS giving,
           format('REVOKE %s FROM %s', what, role) AS taking
    FROM given, granted, aclexplode(acl),
         format('%s %s ON %s %s', privilege_type, columns, target, name) AS what,
         coalesce(nullif(grantee, 0)::regrole::text, 'PUBLIC') AS role
""")


@contextmanager
def set_aside(sql: sa.Connection, columns: Sequence[sa.Column[Any]]) -> Iterator[None]:
    def run(statement: str) -> None:
        sql.exec_driver_sql(statement, execution_options={"no_parameters": True})

    names = {"tables": [c.table.name for c in columns], "columns": [c.name for c in columns]}
    objects = [row._asdict() for row in sql.execute(DEPENDENTS, names)]
    for other in (found for found in objects if not found["is_ours"]):
        raise NotAllowed(
            f"The {other['kind'].lower()} {other['name']} must be made again, and belongs to"
            f" {other['owner']}. Run this as a superuser, or drop it first."
        )
    saved = [(o, sql.scalars(DEFINITION, o).all(), sql.execute(GRANTS, o).all()) for o in objects]
    for found in reversed(objects):
        run(f"DROP {found['kind']} {found['name']}")
    yield
    for found, (create, own, *rest), grants in saved:
        run(create)
        run(own)
        for grant in sql.execute(GRANTS, found).all():  # those that a new object gets by default
            run(grant.taking)
        for statement in (*(grant.giving for grant in grants), *rest):
            run(statement)
