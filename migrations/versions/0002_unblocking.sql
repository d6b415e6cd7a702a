-- The items that some of a run's lists leave out because they were blocked when those were made:
-- all its lists if `by_train`, and otherwise those of `refresh`. A row goes when its item is back.
CREATE TABLE run_omitted_items (
    run_id integer NOT NULL,
    item_id {item} NOT NULL,
    by_train boolean NOT NULL,
    PRIMARY KEY (run_id, item_id)
) {clustered};

INSERT INTO run_omitted_items
SELECT run_id, item_id, true FROM run_blocked_items JOIN run_records USING (run_id) WHERE kept
UNION
SELECT run_id, item_id, true FROM blocked_items, run_records WHERE kept;
