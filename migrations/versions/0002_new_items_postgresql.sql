ALTER TABLE item_queue REPLICA IDENTITY FULL, SET (vacuum_truncate = false);

ALTER TABLE item_arrivals SET (vacuum_truncate = false);

-- These run as their owner, so that an application's role needs no grant on the queue.
CREATE FUNCTION queue_added_items() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $$
BEGIN
    INSERT INTO item_queue SELECT item_id FROM new_rows;
    RETURN NULL;
END $$;

-- An item's description or categories may follow its row. Edits of older items wait for `train`.
CREATE FUNCTION queue_edited_arrivals() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $$
BEGIN
    INSERT INTO item_queue
    SELECT DISTINCT item_id
    FROM new_rows AS edited
    WHERE EXISTS (SELECT FROM item_queue WHERE item_id = edited.item_id)
       OR EXISTS (SELECT FROM item_arrivals WHERE item_id = edited.item_id AND seen_at IS NOT NULL);
    RETURN NULL;
END $$;

REVOKE EXECUTE ON FUNCTION queue_added_items, queue_edited_arrivals FROM PUBLIC;

CREATE TRIGGER queue_on_insert AFTER INSERT ON items
REFERENCING NEW TABLE new_rows EXECUTE FUNCTION queue_added_items();

CREATE TRIGGER queue_on_update AFTER UPDATE ON items
REFERENCING NEW TABLE new_rows EXECUTE FUNCTION queue_edited_arrivals();

CREATE TRIGGER queue_on_insert AFTER INSERT ON item_categories
REFERENCING NEW TABLE new_rows EXECUTE FUNCTION queue_edited_arrivals();
