-- Tables that are the same on both databases.
CREATE TABLE items (
    item_id {item} NOT NULL PRIMARY KEY,
    title text,
    year integer
) {clustered};

CREATE TABLE item_categories (
    item_id {item} NOT NULL,
    category text NOT NULL,
    PRIMARY KEY (item_id, category)
) {clustered};

CREATE INDEX item_categories_category ON item_categories (category);

CREATE TABLE recsys_state (
    id integer NOT NULL PRIMARY KEY CHECK (id = 1),
    user_id_type text NOT NULL,
    item_id_type text NOT NULL,
    scale {double},
    like_threshold real,
    scale_is_set boolean NOT NULL,
    live_run_id integer,
    served_model text,
    top_n integer NOT NULL,
    similar_n integer NOT NULL,
    repeats boolean NOT NULL,
    batch bigint NOT NULL
);

INSERT INTO recsys_state
    (id, user_id_type, item_id_type, scale_is_set, top_n, similar_n, repeats, batch)
VALUES (1, '{user_id_type}', '{item_id_type}', false, 0, 0, false, 0);

CREATE TABLE run_records (
    run_id integer NOT NULL PRIMARY KEY,
    status text NOT NULL,
    started_at {time} NOT NULL,
    finished_at {time},
    served_at {time},
    kept boolean NOT NULL,
    forced boolean NOT NULL,
    served_model text,
    ratings bigint,
    likes bigint,
    users integer,
    items integer,
    variety {double},
    search_recall {double},
    batch_seen bigint NOT NULL,
    blocked_seen text,
    settings {json} NOT NULL,
    learned {json},
    stages {json},
    error text
);

CREATE TABLE run_metrics (
    run_id integer NOT NULL,
    model text NOT NULL,
    split text NOT NULL,
    metric text NOT NULL,
    k integer NOT NULL,
    value {double} NOT NULL,
    error {double},
    users integer NOT NULL,
    PRIMARY KEY (run_id, model, split, metric, k)
) {clustered};

CREATE TABLE job_leases (
    job text NOT NULL PRIMARY KEY,
    holder text NOT NULL,
    expires_at {time} NOT NULL
) {clustered};

CREATE TABLE change_queue (
    user_id {user} NOT NULL
);

CREATE INDEX change_queue_user ON change_queue (user_id);

CREATE TABLE changed_users (
    user_id {user} NOT NULL PRIMARY KEY,
    batch bigint NOT NULL
) {clustered};

CREATE INDEX changed_users_batch ON changed_users (batch);

CREATE TABLE forgotten_users (
    user_id {user} NOT NULL PRIMARY KEY,
    forgotten_at {time} NOT NULL
) {clustered};

CREATE TABLE run_user_vectors (
    run_id integer NOT NULL,
    user_id {user} NOT NULL,
    model text NOT NULL,
    vector {vector} NOT NULL,
    PRIMARY KEY (run_id, user_id, model)
);

CREATE TABLE run_items (
    run_id integer NOT NULL,
    item_id {item} NOT NULL,
    position integer NOT NULL,
    popularity real NOT NULL,
    ratings integer NOT NULL,
    likes integer NOT NULL,
    average real,
    times_recommended integer NOT NULL,
    topic_id integer,
    PRIMARY KEY (run_id, item_id)
) {clustered};

CREATE INDEX run_items_position ON run_items (run_id, position);

CREATE TABLE run_item_vectors (
    run_id integer NOT NULL,
    item_id {item} NOT NULL,
    model text NOT NULL,
    vector {vector} NOT NULL,
    PRIMARY KEY (run_id, item_id, model)
);

CREATE TABLE run_category_lists (
    run_id integer NOT NULL,
    category text NOT NULL,
    position integer NOT NULL,
    item_id {item} NOT NULL,
    score real NOT NULL,
    PRIMARY KEY (run_id, category, position)
) {clustered};

CREATE TABLE run_topics (
    run_id integer NOT NULL,
    topic_id integer NOT NULL,
    label text NOT NULL,
    size integer NOT NULL,
    PRIMARY KEY (run_id, topic_id)
) {clustered};

CREATE TABLE run_models (
    run_id integer NOT NULL,
    part integer NOT NULL,
    data {bytes} NOT NULL,
    PRIMARY KEY (run_id, part)
);
