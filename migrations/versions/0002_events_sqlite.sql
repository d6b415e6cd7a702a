-- `event_id` keeps the order of insertion.
-- `source` names the mirror's source of a row, and is null in all other rows.
CREATE TABLE events (
    user_id {user} CHECK (typeof(user_id) IN ('{user_storage}', 'null')),
    item_id {item} NOT NULL CHECK (typeof(item_id) = '{item_storage}'),
    kind text NOT NULL,
    happened_at text DEFAULT (strftime('%Y-%m-%dT%H:%M:%fZ', 'now'))
        CHECK (happened_at IS NULL OR julianday(happened_at) IS NOT NULL),
    session_id text CHECK (typeof(session_id) IN ('text', 'null')),
    quantity real,
    value double,
    event_id integer PRIMARY KEY,
    source text,
    CONSTRAINT kind_is_known
        CHECK (kind IN ('view', 'cart', 'purchase', 'return', 'like', 'dislike')),
    CONSTRAINT has_user_or_session CHECK (user_id IS NOT NULL OR session_id IS NOT NULL),
    CONSTRAINT session_is_not_empty CHECK (session_id <> ''),
    -- Text compares above every number, so these also keep it out.
    CONSTRAINT quantity_is_not_negative CHECK (quantity BETWEEN 0 AND 1e38),
    CONSTRAINT value_is_not_negative CHECK (value BETWEEN 0 AND 1e308)
);

-- Each row is in one of these two.
CREATE INDEX events_of_users ON events (user_id, item_id) WHERE user_id IS NOT NULL;

CREATE INDEX events_of_guests ON events (session_id) WHERE user_id IS NULL;

CREATE TABLE run_buy_again (
    run_id integer NOT NULL,
    user_id {user} NOT NULL,
    position integer NOT NULL,
    item_id {item},
    score real,
    PRIMARY KEY (run_id, user_id, position)
) WITHOUT ROWID;

CREATE TRIGGER queue_on_events_insert AFTER INSERT ON events BEGIN
    INSERT INTO change_queue SELECT new.user_id WHERE new.user_id IS NOT NULL
    AND NOT EXISTS (SELECT 1 FROM change_queue WHERE user_id = new.user_id);
END;

CREATE TRIGGER queue_on_events_update AFTER UPDATE ON events BEGIN
    INSERT INTO change_queue SELECT old.user_id WHERE old.user_id IS NOT NULL
    AND NOT EXISTS (SELECT 1 FROM change_queue WHERE user_id = old.user_id);
    INSERT INTO change_queue SELECT new.user_id WHERE new.user_id IS NOT NULL
    AND NOT EXISTS (SELECT 1 FROM change_queue WHERE user_id = new.user_id);
END;

CREATE TRIGGER queue_on_events_delete AFTER DELETE ON events BEGIN
    INSERT INTO change_queue SELECT old.user_id WHERE old.user_id IS NOT NULL
    AND NOT EXISTS (SELECT 1 FROM change_queue WHERE user_id = old.user_id);
END;
