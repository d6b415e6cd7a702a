-- The first run reads all that was added before it, so a first load pays for no queue.
CREATE TRIGGER queue_on_items_insert AFTER INSERT ON items
WHEN EXISTS (SELECT 1 FROM run_records) BEGIN
    INSERT INTO item_queue VALUES (new.item_id);
END;

-- An item's description or categories may follow its row. Edits of older items wait for `train`.
CREATE TRIGGER queue_on_items_update AFTER UPDATE ON items
WHEN EXISTS (SELECT 1 FROM item_arrivals WHERE item_id = new.item_id AND seen_at IS NOT NULL) BEGIN
    INSERT INTO item_queue VALUES (new.item_id);
END;

CREATE TRIGGER queue_on_item_categories_insert AFTER INSERT ON item_categories
WHEN EXISTS (SELECT 1 FROM item_arrivals WHERE item_id = new.item_id AND seen_at IS NOT NULL) BEGIN
    INSERT INTO item_queue VALUES (new.item_id);
END;
