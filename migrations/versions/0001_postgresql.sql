-- Postgres: a list is one row of arrays, and views number its entries inside a LATERAL, so that a
-- join from the application's tables computes only the lists that it needs.
CREATE TABLE ratings (
    user_id {user} NOT NULL,
    item_id {item} NOT NULL,
    rating real,
    rated_at timestamptz,
    PRIMARY KEY (user_id, item_id)
);

CREATE TABLE blocked_items (
    item_id {item} NOT NULL PRIMARY KEY,
    reason text
);

CREATE TABLE hidden_items (
    user_id {user} NOT NULL,
    item_id {item} NOT NULL,
    until timestamptz,
    PRIMARY KEY (user_id, item_id)
);

-- The toast target keeps rows whole and uncompressed, which is faster to write and to read.
CREATE TABLE run_lists (
    run_id integer NOT NULL,
    user_id {user} NOT NULL,
    model text NOT NULL,
    fresh boolean NOT NULL,
    replaced boolean NOT NULL,
    item_id {item}[],
    score real[],
    reason smallint[],
    because_item_id {item}[],
    PRIMARY KEY (run_id, user_id, model, fresh)
) WITH (toast_tuple_target = 8160);

CREATE TABLE run_similar_users (
    run_id integer NOT NULL,
    user_id {user} NOT NULL,
    similar_user_id {user}[],
    score real[],
    PRIMARY KEY (run_id, user_id)
) WITH (toast_tuple_target = 8160);

CREATE TABLE run_similar_items (
    run_id integer NOT NULL,
    item_id {item} NOT NULL,
    similar_item_id {item}[],
    score real[],
    reason smallint[],
    PRIMARY KEY (run_id, item_id)
) WITH (toast_tuple_target = 8160);

ALTER TABLE run_models ALTER COLUMN data SET STORAGE EXTERNAL;

-- Autovacuum would otherwise lock readers out for a moment to shorten the file.
DO $$
DECLARE name text;
BEGIN
    FOR name IN
        SELECT tablename FROM pg_tables
        WHERE schemaname = current_schema() AND tablename IN (
            'ratings', 'hidden_items', 'blocked_items', 'change_queue', 'recsys_state',
            'run_lists', 'run_user_vectors', 'run_similar_users', 'run_items', 'run_item_vectors',
            'run_similar_items', 'run_category_lists', 'run_topics'
        )
    LOOP
        EXECUTE format('ALTER TABLE %I SET (vacuum_truncate = false)', name);
    END LOOP;
END $$;

-- Runs as its owner, so that an application's role needs no grant on the queue.
CREATE FUNCTION queue_changed_users() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $$
BEGIN
    IF TG_OP = 'TRUNCATE' THEN
        EXECUTE format('INSERT INTO change_queue SELECT DISTINCT user_id FROM %I', TG_TABLE_NAME);
    END IF;
    IF TG_OP IN ('INSERT', 'UPDATE') THEN
        INSERT INTO change_queue SELECT DISTINCT user_id FROM new_rows;
    END IF;
    IF TG_OP IN ('UPDATE', 'DELETE') THEN
        INSERT INTO change_queue SELECT DISTINCT user_id FROM old_rows;
    END IF;
    RETURN NULL;
END $$;

REVOKE EXECUTE ON FUNCTION queue_changed_users FROM PUBLIC;

DO $$
DECLARE name text; event text; moment text;
BEGIN
    FOREACH name IN ARRAY ARRAY['ratings', 'hidden_items'] LOOP
        FOR event, moment IN VALUES
            ('insert', 'AFTER INSERT ON %I REFERENCING NEW TABLE new_rows'),
            ('update', 'AFTER UPDATE ON %I REFERENCING OLD TABLE old_rows NEW TABLE new_rows'),
            ('delete', 'AFTER DELETE ON %I REFERENCING OLD TABLE old_rows'),
            ('truncate', 'BEFORE TRUNCATE ON %I')
        LOOP
            EXECUTE format(
                'CREATE TRIGGER %I ' || moment || ' EXECUTE FUNCTION queue_changed_users()',
                'queue_on_' || event, name
            );
        END LOOP;
    END LOOP;
END $$;

CREATE VIEW recommendations AS
SELECT list.user_id, shown.rank, shown.item_id, shown.score, shown.reason, shown.because_item_id
FROM run_lists AS list, LATERAL (
    SELECT row_number() OVER (ORDER BY entry.position)::integer AS rank,
           entry.item_id, entry.score,
           CASE WHEN NOT EXISTS (SELECT FROM blocked_items WHERE item_id = entry.because_item_id)
                THEN entry.because_item_id END AS because_item_id,
           (ARRAY['taste', 'similar_users', 'next', 'trending', 'popular', 'category'])
               [entry.reason + 1] AS reason
    FROM unnest(list.item_id, list.score, list.reason, list.because_item_id)
         WITH ORDINALITY AS entry (item_id, score, reason, because_item_id, position)
    WHERE {may_be_shown[list]}
) AS shown
WHERE list.run_id = (SELECT live_run_id FROM recsys_state)
  AND list.model = (SELECT served_model FROM recsys_state)
  AND NOT list.replaced
  AND shown.rank <= (SELECT top_n FROM recsys_state);

CREATE VIEW model_recommendations AS
SELECT list.model, list.user_id, shown.rank, shown.item_id, shown.score
FROM run_lists AS list, LATERAL (
    SELECT position::integer AS rank, item_id, score
    FROM unnest(list.item_id, list.score) WITH ORDINALITY AS entry (item_id, score, position)
    LIMIT (SELECT top_n FROM recsys_state)
) AS shown
WHERE list.run_id = (SELECT live_run_id FROM recsys_state) AND NOT list.replaced;

CREATE VIEW similar_items AS
SELECT list.item_id, shown.rank, shown.similar_item_id, shown.score, shown.reason
FROM run_similar_items AS list, LATERAL (
    SELECT row_number() OVER (ORDER BY entry.position)::integer AS rank,
           entry.similar_item_id, entry.score,
           (ARRAY['taste', 'similar_users', 'next', 'trending', 'popular', 'category'])
               [entry.reason + 1] AS reason
    FROM unnest(list.similar_item_id, list.score, list.reason)
         WITH ORDINALITY AS entry (similar_item_id, score, reason, position)
    WHERE NOT EXISTS (SELECT FROM blocked_items WHERE item_id = entry.similar_item_id)
) AS shown
WHERE list.run_id = (SELECT live_run_id FROM recsys_state)
  AND shown.rank <= (SELECT similar_n FROM recsys_state);

CREATE VIEW similar_users AS
SELECT list.user_id, shown.rank, shown.similar_user_id, shown.score
FROM run_similar_users AS list, LATERAL (
    SELECT row_number() OVER (ORDER BY position)::integer AS rank, similar_user_id, score
    FROM unnest(list.similar_user_id, list.score)
         WITH ORDINALITY AS entry (similar_user_id, score, position)
    WHERE similar_user_id IS NOT NULL  -- a forgotten user
) AS shown
WHERE list.run_id = (SELECT live_run_id FROM recsys_state);

-- Runs as its owner, as a view does, for any role that may read `recommendations`.
CREATE FUNCTION recommend(user_id {user_argument}, n bigint, category text DEFAULT NULL)
RETURNS SETOF recommendations
LANGUAGE plpgsql STABLE SECURITY DEFINER ROWS 10 SET search_path FROM CURRENT SET jit = off AS $$
#variable_conflict use_column
DECLARE
    caller text := coalesce(nullif(current_setting('role'), 'none'), session_user);
    state recsys_state := (SELECT s FROM recsys_state AS s);
BEGIN
    IF NOT has_table_privilege(caller, 'recommendations', 'SELECT') THEN
        RAISE insufficient_privilege USING MESSAGE = 'permission denied for view recommendations';
    END IF;
    RETURN QUERY
    WITH own AS (
        SELECT rank, item_id, score, reason, because_item_id
        FROM recommendations AS entry
        WHERE user_id = recommend.user_id
          AND (recommend.category IS NULL OR EXISTS (
              SELECT FROM item_categories
              WHERE item_id = entry.item_id AND category = recommend.category
          ))
        ORDER BY rank
        LIMIT greatest(n, 0)
    ), more AS (
        SELECT state.top_n + position, item_id, least(popularity, (SELECT min(score) FROM own)),
               CASE WHEN recommend.category IS NULL THEN 'popular' ELSE 'category' END,
               NULL::{item}
        FROM run_items AS entry
        WHERE run_id = state.live_run_id
          AND item_id NOT IN (SELECT item_id FROM own)
          AND (recommend.category IS NULL OR EXISTS (
              SELECT FROM item_categories
              WHERE item_id = entry.item_id AND category = recommend.category
          ))
          AND {may_be_shown[recommend]}
        ORDER BY position
        LIMIT greatest(n, 0) - (SELECT count(*) FROM own)
    )
    SELECT recommend.user_id::{user}, row_number() OVER (ORDER BY rank)::integer,
           item_id, score, reason, because_item_id
    FROM (SELECT * FROM own UNION ALL SELECT * FROM more) AS entries
    ORDER BY 2;
END $$;
