-- `event_id` keeps the order of insertion.
-- `source` is 'mirror' in a row that the mirror wrote, and null in all others.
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

-- With the kind, since the views look a pair up many times for each list.
CREATE INDEX events_of_users ON events (user_id, item_id, kind) WHERE user_id IS NOT NULL;

CREATE INDEX events_of_sessions ON events (session_id, user_id) WHERE session_id IS NOT NULL;

-- Copies of the guests' rows that can withhold an item, under the user of their session: the one
-- with the lowest id, if there are several. Readers then need not search all of a user's sessions.
CREATE TABLE adopted_events (
    user_id {user} NOT NULL,
    item_id {item} NOT NULL,
    kind text NOT NULL,
    happened_at text,
    session_id text NOT NULL,
    quantity real,
    event_id integer NOT NULL,
    PRIMARY KEY (session_id, event_id)
) WITHOUT ROWID;

CREATE INDEX adopted_events_of_users ON adopted_events (user_id, item_id);

-- What `adopted_events` should hold. Here and in the triggers the index is named, since statistics
-- from a table that was still small would make each insert read all rows.
CREATE VIEW recsys_adoptions AS
SELECT *
FROM (
    SELECT (
        SELECT user_id FROM events INDEXED BY events_of_sessions
        WHERE session_id = guest.session_id AND user_id IS NOT NULL ORDER BY user_id LIMIT 1
    ) AS user_id, item_id, kind, happened_at, session_id, quantity, event_id
    FROM events AS guest INDEXED BY events_of_sessions
    WHERE user_id IS NULL AND session_id IS NOT NULL AND kind NOT IN ('view', 'cart')
) AS owned
WHERE user_id IS NOT NULL;

-- The pairs with a dislike, a return or an adopted row, and whether the user wants no more of the
-- item. Only SQLite has this table, since its views would work that out many times for each list.
CREATE TABLE marked_pairs (
    user_id {user} NOT NULL,
    item_id {item} NOT NULL,
    refused boolean NOT NULL,
    PRIMARY KEY (user_id, item_id)
) WITHOUT ROWID;

CREATE TABLE run_buy_again (
    run_id integer NOT NULL,
    user_id {user} NOT NULL,
    position integer NOT NULL,
    item_id {item},
    score real,
    PRIMARY KEY (run_id, user_id, position)
) WITHOUT ROWID;

-- SQLite has no procedures. A row that is inserted into this view calls the triggers on it.
CREATE VIEW changed_events AS
SELECT user_id, item_id, kind, session_id, event_id FROM events WHERE false;

CREATE TRIGGER follow_events_insert AFTER INSERT ON events BEGIN
    INSERT INTO changed_events
    VALUES (new.user_id, new.item_id, new.kind, new.session_id, new.event_id);
END;

CREATE TRIGGER follow_events_update AFTER UPDATE ON events BEGIN
    INSERT INTO changed_events
    VALUES (old.user_id, old.item_id, old.kind, old.session_id, old.event_id);
    INSERT INTO changed_events
    VALUES (new.user_id, new.item_id, new.kind, new.session_id, new.event_id);
END;

CREATE TRIGGER follow_events_delete AFTER DELETE ON events BEGIN
    INSERT INTO changed_events
    VALUES (old.user_id, old.item_id, old.kind, old.session_id, old.event_id);
END;

CREATE TRIGGER follow_user INSTEAD OF INSERT ON changed_events
WHEN new.user_id IS NOT NULL
 AND NOT EXISTS (SELECT 1 FROM change_queue WHERE user_id = new.user_id) BEGIN
    INSERT INTO change_queue VALUES (new.user_id);
END;

CREATE TRIGGER follow_guest INSTEAD OF INSERT ON changed_events
WHEN new.user_id IS NULL BEGIN
    INSERT INTO change_queue
    SELECT user_id FROM (
        SELECT user_id FROM events INDEXED BY events_of_sessions
        WHERE session_id = new.session_id AND user_id IS NOT NULL ORDER BY user_id LIMIT 1
    ) AS owner
    WHERE NOT EXISTS (SELECT 1 FROM change_queue WHERE user_id = owner.user_id);
    DELETE FROM adopted_events WHERE session_id = new.session_id AND event_id = new.event_id;
    INSERT INTO adopted_events
    SELECT * FROM recsys_adoptions WHERE session_id = new.session_id AND event_id = new.event_id;
END;

-- While two rows have this user or a lower one, the session's user is the same as before.
CREATE TRIGGER follow_session INSTEAD OF INSERT ON changed_events
WHEN new.user_id IS NOT NULL
 AND EXISTS (SELECT 1 FROM events INDEXED BY events_of_sessions
             WHERE session_id = new.session_id AND user_id IS NULL)
 AND (SELECT 1 FROM events INDEXED BY events_of_sessions
      WHERE session_id = new.session_id AND user_id <= new.user_id LIMIT 1 OFFSET 1) IS NULL BEGIN
    DELETE FROM adopted_events WHERE session_id = new.session_id;
    INSERT INTO adopted_events SELECT * FROM recsys_adoptions WHERE session_id = new.session_id;
END;

CREATE VIEW changed_pairs AS SELECT user_id, item_id FROM events WHERE false;

CREATE TRIGGER follow_pair INSTEAD OF INSERT ON changed_events
WHEN new.kind IN ('dislike', 'return') OR new.kind IN ('like', 'purchase') AND EXISTS (
    SELECT 1 FROM marked_pairs WHERE user_id = new.user_id AND item_id = new.item_id
) BEGIN
    INSERT INTO changed_pairs VALUES (new.user_id, new.item_id);
END;

CREATE TRIGGER follow_adopted_insert AFTER INSERT ON adopted_events BEGIN
    INSERT INTO changed_pairs VALUES (new.user_id, new.item_id);
END;

CREATE TRIGGER follow_adopted_delete AFTER DELETE ON adopted_events BEGIN
    INSERT INTO changed_pairs VALUES (old.user_id, old.item_id);
END;

-- The newest thumb decides, or else whether all that was bought has been returned. The factor
-- allows for rounding.
CREATE TRIGGER mark_pair INSTEAD OF INSERT ON changed_pairs BEGIN
    DELETE FROM marked_pairs WHERE user_id = new.user_id AND item_id = new.item_id;
    INSERT INTO marked_pairs
    SELECT new.user_id, new.item_id, coalesce(thumb GLOB '*dislike', returned AND kept <= 0)
    FROM (
        SELECT max(CASE WHEN kind IN ('like', 'dislike')
                        THEN printf('%018.9f %020d %s', julianday(happened_at), event_id, kind)
                   END) AS thumb,
               total(ifnull(quantity, 1) * ((kind = 'purchase') - 1.000001 * (kind = 'return')))
                   AS kept,
               max(kind = 'return') AS returned,
               max(adopted OR kind IN ('dislike', 'return')) AS marked
        FROM (
            SELECT kind, happened_at, quantity, event_id, false AS adopted
            FROM events INDEXED BY events_of_users
            WHERE user_id = new.user_id AND item_id = new.item_id
              AND kind IN ('purchase', 'return', 'like', 'dislike')
            UNION ALL
            SELECT kind, happened_at, quantity, event_id, true FROM adopted_events
            WHERE user_id = new.user_id AND item_id = new.item_id
        )
    )
    WHERE marked;
END;
