-- On SQLite, a time that is not one counts as unknown.
ALTER TABLE items ADD description text;

ALTER TABLE items ADD brand text;

ALTER TABLE items ADD price {double};

ALTER TABLE items ADD group_id text;

ALTER TABLE items ADD added_at {time};
