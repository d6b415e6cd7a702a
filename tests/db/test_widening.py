"""Ids that outgrow `integer` are widened in place."""

import subprocess
from collections import Counter

import pytest

from tests.faults.test_neighbour import as_new_role
from tests.faults.tiny import TRAIN, rate
from tests.scratch_postgres import programs
from tests.sites import postgres_only, sample

NARROW = "--set=user_id_type=integer", "--set=item_id_type=integer"
WIDE = "--set=user_id_type=bigint", "--set=item_id_type=bigint"
LARGE = 2**40
THEIRS = """
    CREATE VIEW public."Home %" WITH (security_barrier) AS
    SELECT user_id, item_id AS "it%em" FROM recommendations WHERE reason LIKE 't%';
    COMMENT ON COLUMN public."Home %"."it%em" IS 'It''s :shown';
    CREATE MATERIALIZED VIEW public.counts AS
    SELECT user_id, count(*) FROM public."Home %" GROUP BY 1;
    CREATE UNIQUE INDEX counts_user ON public.counts (user_id);
    CREATE VIEW public.first_five AS SELECT item_id FROM recommend(1, 5);
    CREATE VIEW public.rate AS SELECT user_id, item_id, rating FROM ratings;
    ALTER VIEW public.rate ALTER rating SET DEFAULT 5;
    CREATE RULE keep AS ON DELETE TO public.rate DO INSTEAD NOTHING;
    CREATE FUNCTION public.refuse() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
    CREATE TRIGGER refuse INSTEAD OF UPDATE ON public.rate FOR EACH ROW EXECUTE FUNCTION refuse();
    ALTER VIEW public.first_five OWNER TO {0};
    GRANT SELECT ON recommendations TO {0} WITH GRANT OPTION;
    GRANT SELECT ("it%em") ON public."Home %" TO {0};
    REVOKE EXECUTE ON FUNCTION recommend FROM PUBLIC;
    ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO {0};
"""


@pytest.fixture
def narrow(site):
    site.load(sample(40)[0], None, *NARROW)
    site.run(*TRAIN)
    return site


def test_rows_and_views_stay_and_large_ids_then_work(narrow):
    narrow.sql("CREATE VIEW home AS SELECT * FROM recommendations WHERE rank <= 3")
    queries = [
        f"SELECT * FROM {name} ORDER BY 1, 2" for name in ("home", "ratings", "similar_items")
    ]
    before = list(map(narrow.sql, queries))
    large = narrow.file("large.csv", f"user_id,item_id\n{LARGE},{LARGE}\n{LARGE},1\n")
    narrow.refuses("load", "--ratings", large, code=65)
    assert "recsys migrate" in narrow.refuses("refresh", *WIDE, code=78)

    assert narrow.json("migrate", WIDE[0])["widened"] == ["user_id"]
    assert narrow.json("migrate", *WIDE)["widened"] == ["item_id"]
    assert list(map(narrow.sql, queries)) == before
    narrow.run("load", "--ratings", large)
    narrow.run("refresh")
    assert narrow.list_of(LARGE)
    for user in range(1, 30):
        rate(narrow, user, LARGE)
    narrow.run(*TRAIN)
    assert LARGE in narrow.list_of(35)
    if narrow.postgres:
        assert len(narrow.sql("SELECT * FROM recommend(?, 30)", LARGE)) == 30
    assert "new database" in narrow.refuses("migrate", *NARROW, code=78)


@postgres_only
def test_a_dump_of_the_schema_differs_only_in_the_types(narrow):
    def dump():
        command = [programs() / "pg_dump", "--schema-only", narrow.url]
        text = subprocess.run(command, check=True, capture_output=True, text=True).stdout
        lines = text.replace("(NULL::integer)", "NULL").replace("bigint", "integer").splitlines()
        return Counter(line for line in lines if "restrict " not in line)  # a random key

    as_new_role(narrow, THEIRS)
    before = dump(), narrow.sql("SELECT * FROM counts ORDER BY 1")
    narrow.run("migrate", *WIDE)
    assert dump() == before[0]
    assert narrow.sql("SELECT * FROM counts ORDER BY 1") == before[1]
    types = "SELECT DISTINCT udt_name FROM information_schema.columns WHERE column_name ~ ?"
    assert sorted(narrow.column(types, "(user|item)_id$")) == ["_int8", "int8"]


@postgres_only
def test_a_view_of_another_role_is_named_and_nothing_is_lost(site):
    owner = as_new_role(site, "CREATE SCHEMA recsys AUTHORIZATION {}")
    owner.run("migrate", *NARROW)
    site.sql("CREATE VIEW public.home AS SELECT * FROM recommendations")
    assert "view public.home must be made again" in owner.refuses("migrate", *WIDE, code=77)
    assert site.sql("SELECT * FROM home") == []
    site.run("migrate", *WIDE)
    owner.load(sample(40)[0].assign(userId=lambda rows: rows.userId + LARGE))
    owner.run(*TRAIN)
    assert site.sql("SELECT * FROM home")
