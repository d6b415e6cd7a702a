CREATE TABLE run_cart_links (
    run_id integer NOT NULL,
    item_id {item} NOT NULL,
    position integer NOT NULL,
    other_item_id {item},
    score real,
    PRIMARY KEY (run_id, item_id, position)
) WITHOUT ROWID;

CREATE TABLE run_bought_together (
    run_id integer NOT NULL,
    item_id {item} NOT NULL,
    position integer NOT NULL,
    other_item_id {item},
    score real,
    PRIMARY KEY (run_id, item_id, position)
) WITHOUT ROWID;

CREATE VIEW cart_links AS
SELECT item_id, other_item_id, score
FROM run_cart_links
WHERE run_id = (SELECT live_run_id FROM recsys_state);

CREATE VIEW bought_together AS
SELECT item_id, rank, other_item_id, score
FROM (
    SELECT *, (
        SELECT count(*) FROM run_bought_together
        WHERE run_id = entry.run_id AND item_id = entry.item_id AND position <= entry.position
          AND other_item_id NOT IN (SELECT item_id FROM blocked_items)
    ) AS rank
    FROM run_bought_together AS entry
    WHERE run_id = (SELECT live_run_id FROM recsys_state)
      AND other_item_id NOT IN (SELECT item_id FROM blocked_items)
)
WHERE rank <= (SELECT similar_n FROM recsys_state);
