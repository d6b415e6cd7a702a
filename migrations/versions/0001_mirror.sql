-- What the mirror brought. A rating that anyone else changes or deletes is no longer the mirror's.
CREATE TABLE mirror_sources (
    name text NOT NULL PRIMARY KEY,
    row_count bigint NOT NULL,
    newest_column text,
    newest text
) {clustered};

CREATE TABLE mirror_ledger (
    user_id {user} NOT NULL,
    entries {bytes} NOT NULL
);

CREATE INDEX mirror_ledger_user ON mirror_ledger (user_id);

CREATE TABLE mirror_item_codes (
    item_id {item} NOT NULL PRIMARY KEY,
    code integer NOT NULL
) {clustered};

CREATE TABLE mirror_disowned (
    user_id {user} NOT NULL,
    item_id {item} NOT NULL
);

CREATE TABLE mirror_catalogue (
    table_name text NOT NULL,
    item_id {item} NOT NULL,
    category text NOT NULL,
    PRIMARY KEY (table_name, item_id, category)
) {clustered};
