-- SQLite finds a view by its name at each use, so users' views over these go on working.
DROP VIEW run_shown_entries;

CREATE VIEW run_shown_entries AS
SELECT user_id, fresh, position, item_id, score, reason, because_item_id
FROM run_lists AS entry
WHERE run_id = (SELECT live_run_id FROM recsys_state)
  AND model = (SELECT served_model FROM recsys_state)
  AND NOT replaced
  AND NOT EXISTS (SELECT 1 FROM blocked_items WHERE item_id = entry.item_id)
  AND NOT EXISTS (
      SELECT 1 FROM recsys_withheld WHERE user_id = entry.user_id AND item_id = entry.item_id
  );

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
