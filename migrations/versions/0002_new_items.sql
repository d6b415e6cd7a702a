-- Triggers append items here, as they append users to change_queue.
CREATE TABLE item_queue (
    item_id {item} NOT NULL
);

CREATE INDEX item_queue_item ON item_queue (item_id);

-- The items that were added lately, each with the batch of its last change. `seen_at` is null for
-- one that is not new to the site: a run knew it already, or it came with a whole catalogue.
CREATE TABLE item_arrivals (
    item_id {item} NOT NULL PRIMARY KEY,
    batch bigint NOT NULL,
    seen_at {time}
) {clustered};

CREATE INDEX item_arrivals_batch ON item_arrivals (batch);

-- The items that a run offers as new. `since` is in seconds since 1970.
CREATE TABLE run_new_items (
    run_id integer NOT NULL,
    item_id {item} NOT NULL,
    since bigint NOT NULL,
    handicap real NOT NULL,
    group_key bigint NOT NULL,
    untouched boolean NOT NULL,
    vector {bytes} NOT NULL,
    looks {bytes} NOT NULL,
    PRIMARY KEY (run_id, item_id)
);

-- The users into whose stored lists `refresh` may put a new item, with their taste in content.
CREATE TABLE run_audience (
    run_id integer NOT NULL,
    user_id {user} NOT NULL,
    vector {bytes} NOT NULL,
    PRIMARY KEY (run_id, user_id)
);
