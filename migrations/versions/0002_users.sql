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

CREATE VIEW recsys_likes AS
SELECT user_id, item_id, rating, rated_at FROM likes
UNION ALL
SELECT user_id, item_id, NULL, happened_at FROM event_likes;
