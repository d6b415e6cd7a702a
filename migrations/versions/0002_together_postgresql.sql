CREATE TABLE run_cart_links (
    run_id integer NOT NULL,
    item_id {item} NOT NULL,
    other_item_id {item}[],
    score real[],
    PRIMARY KEY (run_id, item_id)
) WITH (toast_tuple_target = 8160, vacuum_truncate = false);

CREATE TABLE run_bought_together (
    run_id integer NOT NULL,
    item_id {item} NOT NULL,
    other_item_id {item}[],
    score real[],
    PRIMARY KEY (run_id, item_id)
) WITH (toast_tuple_target = 8160, vacuum_truncate = false);

ALTER TABLE run_cart_weights SET (vacuum_truncate = false);

CREATE VIEW cart_links AS
SELECT list.item_id, link.other_item_id, link.score
FROM run_cart_links AS list,
     LATERAL (SELECT unnest(list.other_item_id), unnest(list.score)) AS link (other_item_id, score)
WHERE list.run_id = (SELECT live_run_id FROM recsys_state);

CREATE VIEW bought_together AS
SELECT list.item_id, shown.rank, shown.other_item_id, shown.score
FROM run_bought_together AS list, LATERAL (
    SELECT row_number() OVER (ORDER BY entry.position)::integer AS rank,
           entry.other_item_id, entry.score
    FROM unnest(list.other_item_id, list.score)
         WITH ORDINALITY AS entry (other_item_id, score, position)
    WHERE NOT EXISTS (SELECT FROM blocked_items WHERE item_id = entry.other_item_id)
) AS shown
WHERE list.run_id = (SELECT live_run_id FROM recsys_state)
  AND shown.rank <= (SELECT similar_n FROM recsys_state);

-- The same sum as SQLite's query in docs/sql.md, and as recsys/sessions/suggesting.py. It runs as
-- its owner, as `recommend` does. Planning would take longer than the query, so it is planned once,
-- and each `OFFSET 0` keeps a lookup by index whatever the statistics say then.
CREATE FUNCTION recommend_for_items(
    item_ids {item_argument}[], n bigint, user_id {user_argument} DEFAULT NULL
) RETURNS SETOF recommendations
LANGUAGE plpgsql STABLE SECURITY DEFINER ROWS 10 SET search_path FROM CURRENT SET jit = off
SET plan_cache_mode = force_generic_plan AS $$
#variable_conflict use_column
DECLARE
    caller text := coalesce(nullif(current_setting('role'), 'none'), session_user);
    live integer := (SELECT live_run_id FROM recsys_state);
    stored_id ratings.user_id%TYPE := recommend_for_items.user_id;
    wanted integer := least(greatest(n, 0), 100000000);
    most integer := (SELECT (settings ->> 'max_per_group')::integer FROM run_records WHERE run_id = live);
    -- The items among which groups are spread.
    depth integer := CASE WHEN most > 0 THEN 3 * wanted + 10 ELSE wanted END;
BEGIN
    IF NOT has_table_privilege(caller, 'recommendations', 'SELECT') THEN
        RAISE insufficient_privilege USING MESSAGE = 'permission denied for view recommendations';
    END IF;
    RETURN QUERY
    WITH given AS (
        SELECT item_id, row_number() OVER (ORDER BY max(place) DESC) - 1 AS steps_back,
               EXISTS (
                   SELECT FROM run_cart_links WHERE run_id = live AND item_id = known.item_id OFFSET 0
               ) AS linked
        FROM unnest(item_ids) WITH ORDINALITY AS cart (id, place), LATERAL (
            SELECT item_id FROM run_items WHERE run_id = live AND item_id = cart.id OFFSET 0
        ) AS known
        GROUP BY item_id
    ), votes (item_id, score, taste, reason, because_item_id) AS (
        SELECT link.other_item_id, weight::float8 * link.score, 0::float8, 'together', given.item_id
        FROM given JOIN cart_weights USING (steps_back),
             LATERAL (SELECT * FROM cart_links WHERE item_id = given.item_id OFFSET 0) AS link
        UNION ALL
        SELECT similar_item_id, 0.3 * score + 0.01 / rank::float8, 0, reason,
               CASE WHEN score > 0 THEN given.item_id END
        FROM given,
             LATERAL (SELECT * FROM similar_items WHERE item_id = given.item_id OFFSET 0) AS near
        WHERE NOT linked AND steps_back < 100
        UNION ALL
        SELECT item_id, 0.1 / (5 + rank::float8), 5 / (5 + rank::float8), reason, because_item_id
        FROM recommendations
        WHERE user_id = stored_id
    ), best AS (
        SELECT item_id, score
        FROM (
            SELECT item_id, sum(score) * (1 + sum(taste)) AS score
            FROM votes
            GROUP BY item_id
            ORDER BY 2 DESC, 1
        ) AS entry
        WHERE item_id NOT IN (SELECT item_id FROM given)
          AND NOT EXISTS (SELECT FROM blocked_items WHERE item_id = entry.item_id OFFSET 0)
          AND (stored_id IS NULL OR NOT EXISTS (
              SELECT FROM recsys_withheld
              WHERE user_id = stored_id AND item_id = entry.item_id OFFSET 0
          ))
        ORDER BY score DESC, item_id
        LIMIT depth
    ), grouped AS (
        SELECT 0 AS position, item_id, score,
               (SELECT group_key FROM run_items WHERE run_id = live AND item_id = best.item_id)
        FROM best
    ), more AS (
        SELECT position, item_id, 0, group_key
        FROM run_items AS entry
        WHERE run_id = live
          AND item_id NOT IN (SELECT item_id FROM best UNION ALL SELECT item_id FROM given)
          AND NOT EXISTS (SELECT FROM blocked_items WHERE item_id = entry.item_id OFFSET 0)
          AND (stored_id IS NULL OR NOT EXISTS (
              SELECT FROM recsys_withheld
              WHERE user_id = stored_id AND item_id = entry.item_id OFFSET 0
          ))
        ORDER BY position
        LIMIT (
            SELECT CASE WHEN count(*) - count(group_key) + count(DISTINCT group_key) >= wanted THEN 0
                        WHEN most > 0 THEN 2 * depth - count(*)
                        ELSE wanted - count(*) END
            FROM grouped
        )
    ), pool AS (
        SELECT row_number() OVER (ORDER BY position, score DESC, item_id) AS place, *
        FROM (SELECT * FROM grouped UNION ALL SELECT * FROM more) AS entries
    ), shown AS (
        SELECT rank, item_id, min(score) OVER (ORDER BY rank) AS score
        FROM unnest(recsys_spread(ARRAY(SELECT group_key FROM pool ORDER BY place), most, wanted))
             WITH ORDINALITY AS spread (place, rank)
        JOIN pool USING (place)
    )
    SELECT DISTINCT ON (rank) stored_id, rank::integer, item_id, shown.score::real,
           coalesce(reason, 'popular'),
           CASE WHEN NOT EXISTS (
               SELECT FROM blocked_items WHERE item_id = votes.because_item_id OFFSET 0
           ) THEN because_item_id END
    FROM shown LEFT JOIN votes USING (item_id)
    ORDER BY rank, votes.score DESC;
END $$;
