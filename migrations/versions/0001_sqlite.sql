-- SQLite: a list is a row for each entry, and a rank is a count of the entries shown up to it.
-- Only a view over one table is searched by index on the right of a LEFT JOIN.
-- A column's type is no rule here, so checks keep out what would silently match nothing.
CREATE TABLE ratings (
    user_id {user} NOT NULL CHECK (typeof(user_id) = '{user_storage}'),
    item_id {item} NOT NULL CHECK (typeof(item_id) = '{item_storage}'),
    rating real CHECK (typeof(rating) IN ('real', 'integer', 'null')),
    rated_at text CHECK (rated_at IS NULL OR julianday(rated_at) IS NOT NULL),
    PRIMARY KEY (user_id, item_id)
) WITHOUT ROWID;

CREATE TABLE blocked_items (
    item_id {item} NOT NULL PRIMARY KEY CHECK (typeof(item_id) = '{item_storage}'),
    reason text
) WITHOUT ROWID;

CREATE TABLE hidden_items (
    user_id {user} NOT NULL CHECK (typeof(user_id) = '{user_storage}'),
    item_id {item} NOT NULL CHECK (typeof(item_id) = '{item_storage}'),
    until text CHECK (until IS NULL OR julianday(until) IS NOT NULL),
    PRIMARY KEY (user_id, item_id)
) WITHOUT ROWID;

CREATE TABLE run_lists (
    run_id integer NOT NULL,
    user_id {user} NOT NULL,
    model text NOT NULL,
    fresh boolean NOT NULL,
    replaced boolean NOT NULL,
    position integer NOT NULL,
    item_id {item},
    score real,
    reason smallint,
    because_item_id {item},
    PRIMARY KEY (run_id, user_id, model, fresh, position)
) WITHOUT ROWID;

CREATE TABLE run_similar_users (
    run_id integer NOT NULL,
    user_id {user} NOT NULL,
    position integer NOT NULL,
    similar_user_id {user},
    score real,
    PRIMARY KEY (run_id, user_id, position)
) WITHOUT ROWID;

CREATE TABLE run_similar_items (
    run_id integer NOT NULL,
    item_id {item} NOT NULL,
    position integer NOT NULL,
    similar_item_id {item},
    score real,
    reason smallint,
    PRIMARY KEY (run_id, item_id, position)
) WITHOUT ROWID;

CREATE VIEW run_shown_entries AS
SELECT user_id, fresh, position, item_id, score, reason, because_item_id
FROM run_lists AS entry
WHERE run_id = (SELECT live_run_id FROM recsys_state)
  AND model = (SELECT served_model FROM recsys_state)
  AND NOT replaced
  AND {may_be_shown[entry]};

CREATE VIEW recommendations AS
SELECT user_id, rank, item_id, score,
       CASE reason WHEN 0 THEN 'taste' WHEN 1 THEN 'similar_users' WHEN 2 THEN 'next'
                   WHEN 3 THEN 'trending' WHEN 4 THEN 'popular' ELSE 'category' END AS reason,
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

CREATE VIEW model_recommendations AS
SELECT model, user_id, position AS rank, item_id, score
FROM run_lists
WHERE run_id = (SELECT live_run_id FROM recsys_state)
  AND NOT replaced
  AND position <= (SELECT top_n FROM recsys_state);

CREATE VIEW similar_items AS
SELECT item_id, rank, similar_item_id, score,
       CASE reason WHEN 0 THEN 'taste' WHEN 4 THEN 'popular' ELSE 'category' END AS reason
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

CREATE VIEW similar_users AS
SELECT user_id, (
    SELECT count(*) FROM run_similar_users
    WHERE run_id = entry.run_id AND user_id = entry.user_id AND position <= entry.position
) AS rank, similar_user_id, score
FROM run_similar_users AS entry
WHERE run_id = (SELECT live_run_id FROM recsys_state);

CREATE TRIGGER queue_on_ratings_insert AFTER INSERT ON ratings BEGIN
    INSERT INTO change_queue SELECT new.user_id
    WHERE NOT EXISTS (SELECT 1 FROM change_queue WHERE user_id = new.user_id);
END;

CREATE TRIGGER queue_on_ratings_update AFTER UPDATE ON ratings BEGIN
    INSERT INTO change_queue SELECT old.user_id
    WHERE NOT EXISTS (SELECT 1 FROM change_queue WHERE user_id = old.user_id);
    INSERT INTO change_queue SELECT new.user_id
    WHERE NOT EXISTS (SELECT 1 FROM change_queue WHERE user_id = new.user_id);
END;

CREATE TRIGGER queue_on_ratings_delete AFTER DELETE ON ratings BEGIN
    INSERT INTO change_queue SELECT old.user_id
    WHERE NOT EXISTS (SELECT 1 FROM change_queue WHERE user_id = old.user_id);
END;

CREATE TRIGGER queue_on_hidden_items_insert AFTER INSERT ON hidden_items BEGIN
    INSERT INTO change_queue SELECT new.user_id
    WHERE NOT EXISTS (SELECT 1 FROM change_queue WHERE user_id = new.user_id);
END;

CREATE TRIGGER queue_on_hidden_items_update AFTER UPDATE ON hidden_items BEGIN
    INSERT INTO change_queue SELECT old.user_id
    WHERE NOT EXISTS (SELECT 1 FROM change_queue WHERE user_id = old.user_id);
    INSERT INTO change_queue SELECT new.user_id
    WHERE NOT EXISTS (SELECT 1 FROM change_queue WHERE user_id = new.user_id);
END;

CREATE TRIGGER queue_on_hidden_items_delete AFTER DELETE ON hidden_items BEGIN
    INSERT INTO change_queue SELECT old.user_id
    WHERE NOT EXISTS (SELECT 1 FROM change_queue WHERE user_id = old.user_id);
END;
