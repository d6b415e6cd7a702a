CREATE VIEW recsys_hidden AS
SELECT user_id, item_id FROM hidden_items WHERE until IS NULL OR until > statement_timestamp();

-- Each `refresh` looks for the rows that have expired since the last batch of changes.
CREATE INDEX hidden_items_until ON hidden_items (until) WHERE until IS NOT NULL;
