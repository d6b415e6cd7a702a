CREATE VIEW link_scores AS
SELECT own.user_id, other.value AS item_id, {links_part} AS links, {words_part} AS words
FROM live_profiles AS own
CROSS JOIN json_each(own.link_rows) AS last
CROSS JOIN run_profile_links AS links
CROSS JOIN json_each(links.other_item_id) AS other
WHERE links.run_id = own.run_id AND links.link_row = last.value
GROUP BY own.user_id, other.value;

CREATE VIEW item_popularity AS
SELECT item_id, position, popularity AS score
FROM run_items
WHERE run_id = (SELECT live_run_id FROM recsys_state);
