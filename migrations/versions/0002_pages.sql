-- What puts any item in a user's order. recsys/pages/profiles.py explains the bytes.
CREATE TABLE run_user_profiles (
    run_id integer NOT NULL,
    user_id {user} NOT NULL,
    taste_weight real NOT NULL,
    taste_scale real NOT NULL,
    taste_bias integer NOT NULL,
    content_weight real NOT NULL,
    content_scale real NOT NULL,
    content_bias integer NOT NULL,
    links_weight real NOT NULL,
    words_weight real NOT NULL,
    terms_scale real NOT NULL,
    terms_base real NOT NULL,
    max_per_group integer, -- in place of the run's
    taste {bytes} NOT NULL,
    content {bytes} NOT NULL,
    terms {bytes} NOT NULL,
    link_rows {integers} NOT NULL,
    link_weights {vector} NOT NULL,
    PRIMARY KEY (run_id, user_id)
);

CREATE TABLE run_item_profiles (
    run_id integer NOT NULL,
    item_id {item} NOT NULL,
    taste_scale real NOT NULL,
    taste_bias integer NOT NULL,
    content_scale real NOT NULL,
    content_bias integer NOT NULL,
    taste {bytes} NOT NULL,
    content {bytes} NOT NULL,
    terms {bytes} NOT NULL,
    PRIMARY KEY (run_id, item_id)
);

CREATE TABLE run_profile_links (
    run_id integer NOT NULL,
    link_row integer NOT NULL,
    by_words boolean NOT NULL, -- and not by behaviour
    other_item_id {items} NOT NULL,
    score {vector} NOT NULL,
    PRIMARY KEY (run_id, link_row)
);

-- Like items of one category, and the mean of their profiles. Cells are only ever added, so
-- one may hold an item that has since changed.
CREATE TABLE run_cells (
    run_id integer NOT NULL,
    category text NOT NULL,
    cell integer NOT NULL,
    taste_scale real NOT NULL,
    taste_bias integer NOT NULL,
    content_scale real NOT NULL,
    content_bias integer NOT NULL,
    taste {bytes} NOT NULL,
    content {bytes} NOT NULL,
    terms {bytes} NOT NULL,
    member_item_id {items} NOT NULL,
    PRIMARY KEY (run_id, category, cell)
);

-- `refresh` also writes users' profiles into a run from before there were any of items.
CREATE VIEW live_profiles AS
SELECT *
FROM run_user_profiles
WHERE run_id = (
    SELECT run_id FROM run_items JOIN run_item_profiles USING (run_id, item_id)
    WHERE run_id = (SELECT live_run_id FROM recsys_state) AND position = 1
);

CREATE VIEW item_scores AS
SELECT own.user_id, other.item_id, {taste_part} AS taste, {content_part} AS content,
       {terms_part} AS base
FROM live_profiles AS own CROSS JOIN run_item_profiles AS other
WHERE other.run_id = own.run_id;

CREATE VIEW cell_scores AS
SELECT own.user_id, other.category, {taste_part} + {content_part} + {terms_part} AS score,
       other.member_item_id AS item_ids
FROM live_profiles AS own CROSS JOIN run_cells AS other
WHERE other.run_id = own.run_id;
