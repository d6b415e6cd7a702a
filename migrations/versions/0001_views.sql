-- Views that are the same on both databases.
CREATE VIEW likes AS
SELECT user_id, item_id, rating, rated_at
FROM ratings
WHERE rating IS NULL OR rating >= (SELECT like_threshold FROM recsys_state);

CREATE VIEW runs AS
SELECT run_id, status,
       coalesce(run_id = (SELECT live_run_id FROM recsys_state), false) AS is_live,
       kept AND status = 'published' AS is_kept,
       started_at, finished_at, served_model, ratings, likes, users, items,
       forced, settings, learned, search_recall, stages, error
FROM run_records;

CREATE VIEW popular_items AS
SELECT CAST(row_number() OVER (ORDER BY position) AS integer) AS rank, item_id, popularity AS score
FROM (
    SELECT position, item_id, popularity
    FROM run_items AS item
    WHERE run_id = (SELECT live_run_id FROM recsys_state)
      AND NOT EXISTS (SELECT 1 FROM blocked_items WHERE item_id = item.item_id)
    ORDER BY position
    LIMIT (SELECT top_n FROM recsys_state)
) AS allowed;

CREATE VIEW popular_by_category AS
SELECT category, rank, item_id, score
FROM (
    SELECT category, item_id, score,
           CAST(row_number() OVER (PARTITION BY category ORDER BY position) AS integer) AS rank
    FROM run_category_lists AS entry
    WHERE run_id = (SELECT live_run_id FROM recsys_state)
      AND NOT EXISTS (SELECT 1 FROM blocked_items WHERE item_id = entry.item_id)
) AS allowed
WHERE rank <= (SELECT top_n FROM recsys_state);

CREATE VIEW user_vectors AS
SELECT model, user_id, vector
FROM run_user_vectors
WHERE run_id = (SELECT live_run_id FROM recsys_state);

CREATE VIEW item_vectors AS
SELECT model, item_id, vector
FROM run_item_vectors
WHERE run_id = (SELECT live_run_id FROM recsys_state);

CREATE VIEW topics AS
SELECT topic_id, label, size
FROM run_topics
WHERE run_id = (SELECT live_run_id FROM recsys_state);

CREATE VIEW item_topics AS
SELECT item_id, topic_id
FROM run_items
WHERE run_id = (SELECT live_run_id FROM recsys_state) AND topic_id IS NOT NULL;

CREATE VIEW item_stats AS
SELECT item_id, ratings, likes, average, times_recommended
FROM run_items
WHERE run_id = (SELECT live_run_id FROM recsys_state);
