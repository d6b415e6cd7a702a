-- INSERT OR REPLACE fires no delete trigger.
CREATE TRIGGER disown_on_insert AFTER INSERT ON ratings
WHEN EXISTS (SELECT 1 FROM mirror_ledger WHERE user_id = new.user_id) BEGIN
    INSERT INTO mirror_disowned VALUES (new.user_id, new.item_id);
END;

CREATE TRIGGER disown_on_update AFTER UPDATE ON ratings
WHEN EXISTS (SELECT 1 FROM mirror_ledger WHERE user_id = old.user_id)
 AND (old.user_id, old.item_id, old.rating, old.rated_at)
     IS NOT (new.user_id, new.item_id, new.rating, new.rated_at) BEGIN
    INSERT INTO mirror_disowned VALUES (old.user_id, old.item_id);
END;

CREATE TRIGGER disown_on_delete AFTER DELETE ON ratings
WHEN EXISTS (SELECT 1 FROM mirror_ledger WHERE user_id = old.user_id) BEGIN
    INSERT INTO mirror_disowned VALUES (old.user_id, old.item_id);
END;
