-- What `adopted_events` should hold.
CREATE VIEW recsys_adoptions AS
SELECT *
FROM (
    SELECT (
        SELECT user_id FROM events WHERE session_id = guest.session_id AND user_id IS NOT NULL
        ORDER BY user_id LIMIT 1
    ) AS user_id, item_id, kind, happened_at, session_id, quantity, event_id
    FROM events AS guest
    WHERE user_id IS NULL AND session_id IS NOT NULL AND kind NOT IN ('view', 'cart')
) AS owned
WHERE user_id IS NOT NULL;
