-- How much the links of a cart's item count, by the number of items after it.
CREATE TABLE run_cart_weights (
    run_id integer NOT NULL,
    steps_back integer NOT NULL,
    weight real NOT NULL,
    PRIMARY KEY (run_id, steps_back)
) {clustered};

CREATE VIEW cart_weights AS
SELECT steps_back, weight
FROM run_cart_weights
WHERE run_id = (SELECT live_run_id FROM recsys_state);
