ALTER TABLE run_user_profiles SET (vacuum_truncate = false);

ALTER TABLE run_item_profiles SET (vacuum_truncate = false);

ALTER TABLE run_profile_links SET (toast_tuple_target = 8160, vacuum_truncate = false);

ALTER TABLE run_cells SET (toast_tuple_target = 8160, vacuum_truncate = false);

CREATE VIEW link_scores AS
SELECT own.user_id, linked.*
FROM live_profiles AS own, LATERAL (
    SELECT other.item_id, {links_part} AS links, {words_part} AS words
    FROM unnest(own.link_rows, own.link_weights) AS last (link_row, weight), LATERAL (
        SELECT by_words, unnest(other_item_id) AS item_id, unnest(score) AS score
        FROM run_profile_links
        WHERE run_id = own.run_id AND link_row = last.link_row
    ) AS other
    GROUP BY other.item_id
) AS linked;

-- The functions below agree with SQLite's queries in docs/sql.md, and with recsys/pages/ordering.py.
-- Planning would take longer than running, so each is planned once. Then the statistics say little,
-- so `OFFSET 0` keeps a lookup by index, and `FULL JOIN` rules out a loop over both sides.

-- The score of those items that have a profile, and the part that adds most, if it adds much.
CREATE FUNCTION recsys_scores(whose {user_argument}, item_ids {item_argument}[])
RETURNS SETOF recommendations
LANGUAGE plpgsql STABLE ROWS 500 SET enable_seqscan = off AS $$
BEGIN
    RETURN QUERY
    SELECT user_id, 0, item_id, (taste + alike + led + base)::real,
           CASE greatest(taste, alike, led, 0.1)
               WHEN taste THEN 'taste' WHEN alike THEN 'content' WHEN led THEN 'next'
           END,
           nullif(item_id, item_id)
    FROM (
        SELECT * FROM item_scores WHERE user_id = whose AND item_id = ANY (item_ids) OFFSET 0
    ) AS scored
    FULL JOIN (SELECT * FROM link_scores WHERE user_id = whose) AS linked USING (user_id, item_id),
         LATERAL (SELECT content + coalesce(words, 0), coalesce(links, 0)) AS parts (alike, led)
    WHERE coalesce(base > '-Infinity', false);
END $$;

-- The items of a category that may be among the user's n best, other than those of their list.
CREATE FUNCTION recsys_candidates(whose {user_argument}, n bigint, wanted text)
RETURNS {item_argument}[] LANGUAGE plpgsql STABLE AS $$
DECLARE
    members run_lists.item_id%TYPE := ARRAY(
        SELECT item_id FROM item_categories WHERE category = wanted LIMIT 601
    );
BEGIN
    IF cardinality(members) <= 600 THEN
        RETURN members;
    END IF;
    members := ARRAY(
        SELECT item_id
        FROM (
            SELECT unnest(item_ids) AS item_id
            FROM (
                SELECT item_ids FROM cell_scores WHERE user_id = whose AND category = wanted
                ORDER BY score DESC
            ) AS cells
        ) AS near
        WHERE item_id NOT IN (SELECT item_id FROM recsys_withheld WHERE user_id = whose)
          AND NOT EXISTS (SELECT FROM blocked_items WHERE item_id = near.item_id OFFSET 0)
        LIMIT 300 + 4 * n
    );
    IF cardinality(members) < 300 + 4 * n THEN -- the cells may lack what was added after the run
        RETURN ARRAY(SELECT item_id FROM item_categories WHERE category = wanted);
    END IF;
    RETURN members || ARRAY(
        SELECT item_id
        FROM (
            SELECT item_id FROM link_scores
            WHERE user_id = whose
              AND item_id NOT IN (SELECT item_id FROM recsys_withheld WHERE user_id = whose)
            ORDER BY links + words DESC
            LIMIT 150
        ) AS linked
        WHERE EXISTS (
            SELECT FROM item_categories WHERE item_id = linked.item_id AND category = wanted OFFSET 0
        )
    );
END $$;

-- The n most popular items that the user may be shown. It is planned for the category's size.
CREATE FUNCTION recsys_popular(whose {user_argument}, n bigint, wanted text)
RETURNS SETOF run_items
LANGUAGE plpgsql STABLE ROWS 100 SET plan_cache_mode = force_custom_plan AS $$
DECLARE
    live integer := (SELECT live_run_id FROM recsys_state);
BEGIN
    RETURN QUERY
    SELECT *
    FROM run_items AS entry
    WHERE run_id = live
      AND (wanted IS NULL OR EXISTS (
          SELECT FROM item_categories WHERE item_id = entry.item_id AND category = wanted
      ))
      AND NOT EXISTS (SELECT FROM blocked_items WHERE item_id = entry.item_id)
      AND item_id NOT IN (SELECT item_id FROM recsys_withheld WHERE user_id = whose)
    ORDER BY position
    LIMIT n;
END $$;

-- These two run as their owner, as a view does, for any role that may read `recommendations`. Their
-- bodies name no type of id, so that they stay right when ids are widened. A new item's place in the
-- list is only lent, so it is scored as any other.
CREATE FUNCTION rank_items(user_id {user_argument}, item_ids {item_argument}[])
RETURNS SETOF recommendations
LANGUAGE plpgsql STABLE SECURITY DEFINER ROWS 100 SET search_path FROM CURRENT SET jit = off
SET plan_cache_mode = force_generic_plan AS $$
#variable_conflict use_column
DECLARE
    caller text := coalesce(nullif(current_setting('role'), 'none'), session_user);
    live integer := (SELECT live_run_id FROM recsys_state);
    stored_id ratings.user_id%TYPE := rank_items.user_id;
    stored_ids run_lists.item_id%TYPE := item_ids;
BEGIN
    IF NOT has_table_privilege(caller, 'recommendations', 'SELECT') THEN
        RAISE insufficient_privilege USING MESSAGE = 'permission denied for view recommendations';
    END IF;
    RETURN QUERY
    SELECT stored_id, row_number() OVER ranking::integer, item_id,
           min(coalesce(own.score, scored.score, known.popularity, 0)) OVER ranking,
           coalesce(own.reason, scored.reason, 'popular'), own.because_item_id
    FROM (
        SELECT item_id, min(place) AS place
        FROM unnest(stored_ids) WITH ORDINALITY AS entry (item_id, place)
        WHERE item_id IS NOT NULL
        GROUP BY item_id
    ) AS given
    FULL JOIN recsys_scores(stored_id, item_ids) AS scored USING (item_id)
    FULL JOIN (SELECT * FROM recommendations WHERE user_id = stored_id AND reason <> 'new') AS own
        USING (item_id)
    LEFT JOIN LATERAL (
        SELECT position, popularity FROM run_items
        WHERE run_id = live AND item_id = given.item_id OFFSET 0
    ) AS known ON true
    WHERE coalesce(place, 0) > 0
      AND NOT EXISTS (SELECT FROM blocked_items WHERE item_id = given.item_id OFFSET 0)
      AND item_id NOT IN (SELECT item_id FROM recsys_hidden WHERE user_id = stored_id)
    WINDOW ranking AS (ORDER BY own.rank, scored.score DESC NULLS LAST, known.position, place)
    ORDER BY 2;
END $$;

CREATE OR REPLACE FUNCTION recommend(user_id {user_argument}, n bigint, category text DEFAULT NULL)
RETURNS SETOF recommendations
LANGUAGE plpgsql STABLE SECURITY DEFINER ROWS 10 SET search_path FROM CURRENT SET jit = off
SET plan_cache_mode = force_generic_plan AS $$
#variable_conflict use_column
DECLARE
    caller text := coalesce(nullif(current_setting('role'), 'none'), session_user);
    live integer := (SELECT live_run_id FROM recsys_state);
    stored_id ratings.user_id%TYPE := recommend.user_id;
    wanted text := recommend.category;
    usual text := CASE WHEN wanted IS NULL THEN 'popular' ELSE 'category' END;
    places integer := least(greatest(n, 0), 1e8);
    most integer := CASE WHEN wanted IS NOT NULL THEN coalesce(
        (SELECT max_per_group FROM live_profiles WHERE user_id = stored_id),
        (SELECT (settings ->> 'max_per_group')::integer FROM run_records WHERE run_id = live)
    ) END;
    pool integer := CASE WHEN most > 0 THEN 100 + 5 * places ELSE places END; -- to spread from
    candidates run_lists.item_id%TYPE;
BEGIN
    IF NOT has_table_privilege(caller, 'recommendations', 'SELECT') THEN
        RAISE insufficient_privilege USING MESSAGE = 'permission denied for view recommendations';
    END IF;
    IF wanted IS NOT NULL AND EXISTS (SELECT FROM live_profiles WHERE user_id = stored_id) THEN
        candidates := recsys_candidates(stored_id, places, wanted);
    END IF;
    RETURN QUERY
    WITH own AS (
        SELECT rank, item_id, score, reason, because_item_id
        FROM recommendations AS entry
        WHERE user_id = stored_id
          AND (wanted IS NULL OR reason <> 'new' AND EXISTS (
              SELECT FROM item_categories WHERE item_id = entry.item_id AND category = wanted OFFSET 0
          ))
        ORDER BY rank
        LIMIT pool
    ), scored AS (
        SELECT item_id, score, reason
        FROM (
            SELECT * FROM recsys_scores(stored_id, candidates) ORDER BY score DESC, item_id
        ) AS entry
        WHERE candidates IS NOT NULL AND item_id NOT IN (SELECT item_id FROM own)
          AND EXISTS (
              SELECT FROM item_categories WHERE item_id = entry.item_id AND category = wanted OFFSET 0
          )
          AND NOT EXISTS (SELECT FROM blocked_items WHERE item_id = entry.item_id OFFSET 0)
          AND item_id NOT IN (SELECT item_id FROM recsys_withheld WHERE user_id = stored_id)
        LIMIT pool - (SELECT count(*) FROM own)
    ), found AS (
        SELECT 1 AS source, * FROM own UNION ALL SELECT 2, 0, *, NULL FROM scored
    ), entries AS (
        SELECT *, row_number() OVER (ORDER BY source, rank, score DESC, item_id) AS place, (
            SELECT group_key FROM run_items WHERE most > 0 AND run_id = live AND item_id = entry.item_id
        )
        FROM (
            SELECT * FROM found
            UNION ALL
            SELECT 3, position, item_id, popularity, NULL, NULL
            FROM recsys_popular(stored_id, pool, wanted)
            WHERE (SELECT count(*) FROM found) < places AND item_id NOT IN (SELECT item_id FROM found)
        ) AS entry
    )
    SELECT stored_id, shown.rank::integer, item_id, min(score) OVER (ORDER BY shown.rank),
           coalesce(reason, usual), because_item_id
    FROM unnest(recsys_spread(ARRAY(SELECT group_key FROM entries ORDER BY place), most, places))
         WITH ORDINALITY AS shown (place, rank)
    FULL JOIN entries USING (place)
    WHERE coalesce(shown.rank, 0) > 0
    ORDER BY 2;
END $$;
