-- How far a run's new items reach. Null for a run of the first release.
ALTER TABLE run_summaries ADD COLUMN new_items integer;

ALTER TABLE run_summaries ADD COLUMN new_items_recommended integer;

ALTER TABLE run_summaries ADD COLUMN new_entries bigint;

ALTER TABLE run_summaries ADD COLUMN new_user_share {double};
