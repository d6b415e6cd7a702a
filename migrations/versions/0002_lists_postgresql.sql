-- The pairs with more than views and carts, and whether the user wants no more of the item. A
-- rating outranks the newest thumb, and that outranks whether all that was bought was returned.
CREATE VIEW event_verdicts AS
SELECT user_id, item_id,
       coalesce(
           (array_agg(kind = 'dislike' ORDER BY happened_at DESC NULLS LAST, event_id DESC)
               FILTER (WHERE kind IN ('like', 'dislike')))[1],
           coalesce(sum(coalesce(quantity, 1)) FILTER (WHERE kind = 'purchase'), 0)
               <= sum(coalesce(quantity, 1)) FILTER (WHERE kind = 'return') * 1.000001 -- rounding
       ) AND (
           SELECT rating FROM ratings WHERE user_id = own.user_id AND item_id = own.item_id
       ) IS NULL AS refused
FROM (
    SELECT user_id, item_id, kind, happened_at, quantity, event_id FROM events
    UNION ALL
    SELECT user_id, item_id, kind, happened_at, quantity, event_id FROM adopted_events
) AS own
WHERE user_id IS NOT NULL AND kind <> 'view' AND kind <> 'cart'
GROUP BY user_id, item_id;

CREATE VIEW refused_by_events AS SELECT user_id, item_id FROM event_verdicts WHERE refused;

CREATE VIEW recsys_verdicts AS
SELECT user_id, item_id, true AS refused FROM recsys_hidden
UNION ALL
SELECT user_id, item_id, rating < (SELECT like_threshold FROM recsys_state) FROM ratings
UNION ALL
SELECT user_id, item_id, refused FROM event_verdicts;

-- What a user may not be shown now, besides the items that are blocked for everyone.
CREATE VIEW recsys_withheld AS
SELECT user_id, item_id FROM recsys_verdicts WHERE NOT (SELECT repeats FROM recsys_state) OR refused;

-- Here and below, `= ANY` keeps the search to the list's items, however long the user's history is.
CREATE VIEW buy_again AS
SELECT list.user_id, shown.rank, shown.item_id, shown.score
FROM run_buy_again AS list, LATERAL (
    SELECT row_number() OVER (ORDER BY entry.position)::integer AS rank, entry.item_id, entry.score
    FROM unnest(list.item_id, list.score) WITH ORDINALITY AS entry (item_id, score, position)
    WHERE NOT EXISTS (SELECT FROM blocked_items WHERE item_id = entry.item_id)
      AND entry.item_id <> ALL (ARRAY(
          SELECT item_id FROM recsys_verdicts
          WHERE user_id = list.user_id AND item_id = ANY (list.item_id) AND refused
      ))
) AS shown
WHERE list.run_id = (SELECT live_run_id FROM recsys_state)
  AND shown.rank <= (SELECT top_n FROM recsys_state);

CREATE OR REPLACE VIEW recommendations AS
SELECT list.user_id, shown.rank, shown.item_id, shown.score, shown.reason, shown.because_item_id
FROM run_lists AS list, LATERAL (
    SELECT row_number() OVER (ORDER BY entry.position)::integer AS rank,
           entry.item_id, entry.score,
           CASE WHEN NOT EXISTS (SELECT FROM blocked_items WHERE item_id = entry.because_item_id)
                THEN entry.because_item_id END AS because_item_id,
           (ARRAY(SELECT name FROM recsys_reasons ORDER BY code))[entry.reason + 1] AS reason
    FROM unnest(list.item_id, list.score, list.reason, list.because_item_id)
         WITH ORDINALITY AS entry (item_id, score, reason, because_item_id, position)
    WHERE NOT EXISTS (SELECT FROM blocked_items WHERE item_id = entry.item_id)
      AND entry.item_id <> ALL (ARRAY(
          SELECT item_id FROM recsys_withheld
          WHERE user_id = list.user_id AND item_id = ANY (list.item_id)
      ))
) AS shown
WHERE list.run_id = (SELECT live_run_id FROM recsys_state)
  AND list.model = (SELECT served_model FROM recsys_state)
  AND NOT list.replaced
  AND shown.rank <= (SELECT top_n FROM recsys_state);

CREATE OR REPLACE VIEW similar_items AS
SELECT list.item_id, shown.rank, shown.similar_item_id, shown.score, shown.reason
FROM run_similar_items AS list, LATERAL (
    SELECT row_number() OVER (ORDER BY entry.position)::integer AS rank,
           entry.similar_item_id, entry.score,
           (ARRAY(SELECT name FROM recsys_reasons ORDER BY code))[entry.reason + 1] AS reason
    FROM unnest(list.similar_item_id, list.score, list.reason)
         WITH ORDINALITY AS entry (similar_item_id, score, reason, position)
    WHERE NOT EXISTS (SELECT FROM blocked_items WHERE item_id = entry.similar_item_id)
) AS shown
WHERE list.run_id = (SELECT live_run_id FROM recsys_state)
  AND shown.rank <= (SELECT similar_n FROM recsys_state);

COMMENT ON COLUMN dashboard_users.ratings IS 'Their number of ratings and events.';
