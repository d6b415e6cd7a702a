-- One row: the time up to which the users of expired hidden items have been queued. It stands apart
-- from recsys_state, since altering that table would stall every reader.
CREATE TABLE hidden_expiry (
    id integer NOT NULL PRIMARY KEY CHECK (id = 1),
    checked_at {time}
);

INSERT INTO hidden_expiry SELECT 1, min(started_at) FROM run_records WHERE kept;
