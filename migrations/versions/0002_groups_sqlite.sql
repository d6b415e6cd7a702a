CREATE VIEW item_groups AS
SELECT item_id, group_key, (
    SELECT json_extract(settings, '$.max_per_group') FROM run_records
    WHERE run_id = (SELECT live_run_id FROM recsys_state)
) AS max_per_group
FROM run_items
WHERE run_id = (SELECT live_run_id FROM recsys_state) AND group_key IS NOT NULL;
