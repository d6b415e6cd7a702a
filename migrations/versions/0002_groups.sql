-- A hash of the item's `group_id`, or of what its title shares with others.
ALTER TABLE run_items ADD group_key bigint;
