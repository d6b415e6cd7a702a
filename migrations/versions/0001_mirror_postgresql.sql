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
