CREATE VIEW withheld_by_ratings AS
SELECT user_id, item_id FROM recsys_hidden
UNION ALL
SELECT user_id, item_id
FROM ratings
WHERE NOT (SELECT repeats FROM recsys_state) OR rating < (SELECT like_threshold FROM recsys_state);

CREATE VIEW refused_by_events AS
SELECT user_id, item_id
FROM marked_pairs AS pair
WHERE refused
  AND (SELECT rating FROM ratings WHERE user_id = pair.user_id AND item_id = pair.item_id) IS NULL;

-- In the alphabet, the kinds from dislike to return are all but cart and view.
CREATE VIEW had_by_events AS
SELECT user_id, item_id FROM events WHERE user_id IS NOT NULL AND kind BETWEEN 'dislike' AND 'return'
UNION ALL
SELECT user_id, item_id FROM marked_pairs;

-- What a user may not be shown now, besides the items that are blocked for everyone.
CREATE VIEW recsys_withheld AS
SELECT user_id, item_id FROM withheld_by_ratings
UNION ALL
SELECT user_id, item_id FROM refused_by_events
UNION ALL
SELECT user_id, item_id FROM had_by_events WHERE NOT (SELECT repeats FROM recsys_state);

CREATE VIEW run_wanted_entries AS
SELECT user_id, position, item_id, score
FROM run_buy_again AS entry
WHERE run_id = (SELECT live_run_id FROM recsys_state)
  AND NOT EXISTS (SELECT 1 FROM blocked_items WHERE item_id = entry.item_id)
  AND NOT EXISTS (
      SELECT 1 FROM recsys_hidden WHERE user_id = entry.user_id AND item_id = entry.item_id
  )
  AND NOT EXISTS (
      SELECT 1 FROM ratings WHERE user_id = entry.user_id AND item_id = entry.item_id
        AND rating < (SELECT like_threshold FROM recsys_state)
  )
  AND NOT EXISTS (
      SELECT 1 FROM refused_by_events WHERE user_id = entry.user_id AND item_id = entry.item_id
  );

CREATE VIEW buy_again AS
SELECT user_id, rank, item_id, score
FROM (
    SELECT *, (
        SELECT count(*) FROM run_wanted_entries
        WHERE user_id = entry.user_id AND position <= entry.position
    ) AS rank
    FROM run_wanted_entries AS entry
)
WHERE CASE WHEN position <= (SELECT top_n FROM recsys_state) THEN true
           ELSE rank <= (SELECT top_n FROM recsys_state) END;

-- SQLite finds a view by its name at each use, so users' views over these go on working.
DROP VIEW run_shown_entries;

-- It takes `recsys_withheld` apart, so that only the parts that can hold a row are searched.
CREATE VIEW run_shown_entries AS
SELECT user_id, fresh, position, item_id, score, reason, because_item_id
FROM run_lists AS entry
WHERE run_id = (SELECT live_run_id FROM recsys_state)
  AND model = (SELECT served_model FROM recsys_state)
  AND NOT replaced
  AND NOT EXISTS (SELECT 1 FROM blocked_items WHERE item_id = entry.item_id)
  AND NOT EXISTS (
      SELECT 1 FROM withheld_by_ratings WHERE user_id = entry.user_id AND item_id = entry.item_id
  )
  AND NOT CASE
      WHEN NOT EXISTS (SELECT 1 FROM events) THEN false
      WHEN (SELECT repeats FROM recsys_state) THEN EXISTS (
          SELECT 1 FROM refused_by_events WHERE user_id = entry.user_id AND item_id = entry.item_id
      )
      ELSE EXISTS (
          SELECT 1 FROM had_by_events WHERE user_id = entry.user_id AND item_id = entry.item_id
      )
  END;

DROP VIEW recommendations;

CREATE VIEW recommendations AS
SELECT user_id, rank, item_id, score,
       (SELECT name FROM recsys_reasons WHERE code = reason) AS reason,
       CASE WHEN because_item_id NOT IN (SELECT item_id FROM blocked_items)
            THEN because_item_id END AS because_item_id
FROM (
    SELECT *, (
        SELECT count(*) FROM run_shown_entries
        WHERE user_id = entry.user_id AND fresh = entry.fresh AND position <= entry.position
    ) AS rank
    FROM run_shown_entries AS entry
)
WHERE CASE WHEN position <= (SELECT top_n FROM recsys_state) THEN true
           ELSE rank <= (SELECT top_n FROM recsys_state) END;

DROP VIEW similar_items;

CREATE VIEW similar_items AS
SELECT item_id, rank, similar_item_id, score,
       (SELECT name FROM recsys_reasons WHERE code = reason) AS reason
FROM (
    SELECT *, (
        SELECT count(*) FROM run_similar_items
        WHERE run_id = entry.run_id AND item_id = entry.item_id AND position <= entry.position
          AND similar_item_id NOT IN (SELECT item_id FROM blocked_items)
    ) AS rank
    FROM run_similar_items AS entry
    WHERE run_id = (SELECT live_run_id FROM recsys_state)
      AND similar_item_id NOT IN (SELECT item_id FROM blocked_items)
)
WHERE rank <= (SELECT similar_n FROM recsys_state);

-- These are made again for both databases.
DROP VIEW dashboard_users;

DROP VIEW dashboard_user_likes;
