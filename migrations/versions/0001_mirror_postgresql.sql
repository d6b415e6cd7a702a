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

-- The entries are mostly hashes, which do not compress.
ALTER TABLE mirror_ledger SET (toast_tuple_target = 8160), ALTER entries SET STORAGE EXTERNAL;

CREATE FUNCTION disown_ratings() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $$
BEGIN
    IF current_setting('recsys.mirroring', true) = 'on'
       OR NOT EXISTS (SELECT FROM mirror_ledger) THEN
        RETURN NULL;
    ELSIF TG_OP = 'TRUNCATE' THEN
        DELETE FROM mirror_ledger;
    ELSIF TG_OP = 'DELETE' THEN
        INSERT INTO mirror_disowned
        SELECT user_id, item_id FROM old_rows WHERE user_id IN (SELECT user_id FROM mirror_ledger);
    ELSE
        INSERT INTO mirror_disowned
        SELECT user_id, item_id FROM (TABLE old_rows EXCEPT TABLE new_rows) AS changed
        WHERE user_id IN (SELECT user_id FROM mirror_ledger);
    END IF;
    RETURN NULL;
END $$;

REVOKE EXECUTE ON FUNCTION disown_ratings FROM PUBLIC;

CREATE TRIGGER disown_on_update AFTER UPDATE ON ratings
REFERENCING OLD TABLE old_rows NEW TABLE new_rows EXECUTE FUNCTION disown_ratings();

CREATE TRIGGER disown_on_delete AFTER DELETE ON ratings
REFERENCING OLD TABLE old_rows EXECUTE FUNCTION disown_ratings();

CREATE TRIGGER disown_on_truncate AFTER TRUNCATE ON ratings EXECUTE FUNCTION disown_ratings();
