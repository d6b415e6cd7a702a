-- What people are shown of one user. This is the last purchase or like of each pair that has no
-- row in `ratings`, unless the item was disliked or returned.
CREATE VIEW event_likes AS
SELECT user_id, item_id, happened_at
FROM events AS own
WHERE user_id IS NOT NULL AND kind IN ('purchase', 'like')
  AND NOT EXISTS (
      SELECT 1 FROM events
      WHERE user_id = own.user_id AND item_id = own.item_id AND kind IN ('purchase', 'like')
        AND event_id > own.event_id
  )
  AND NOT EXISTS (SELECT 1 FROM ratings WHERE user_id = own.user_id AND item_id = own.item_id)
  AND NOT EXISTS (
      SELECT 1 FROM refused_by_events WHERE user_id = own.user_id AND item_id = own.item_id
  );

CREATE {or_replace} VIEW dashboard_users AS
SELECT user_id,
       (SELECT count(*) FROM ratings WHERE user_id = listed.user_id)
           + (SELECT count(*) FROM events WHERE user_id = listed.user_id) AS ratings,
       (SELECT count(*) FROM likes WHERE user_id = listed.user_id)
           + (SELECT count(*) FROM event_likes WHERE user_id = listed.user_id) AS likes
FROM (
    SELECT DISTINCT user_id
    FROM run_lists
    WHERE run_id = (SELECT live_run_id FROM recsys_state) AND NOT replaced
    ORDER BY user_id
    LIMIT 100
) AS listed;

CREATE VIEW recsys_likes AS
SELECT user_id, item_id, rating, rated_at FROM likes
UNION ALL
SELECT user_id, item_id, NULL, happened_at FROM event_likes;

CREATE {or_replace} VIEW dashboard_user_likes AS
SELECT user_id, item_id,
       coalesce((SELECT title FROM items WHERE item_id = liked.item_id), 'Item ' || item_id)
           AS title,
       rating, rated_at
FROM recsys_likes AS liked;
