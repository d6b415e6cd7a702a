-- The dashboard views, with the words for each code and for how much evidence there is. As in the
-- quality gate, a figure of fewer than 30 users is not enough.
CREATE VIEW recsys_labels AS
SELECT column1 AS topic, column2 AS code, column3 AS label
FROM (VALUES
    ('reason', 'taste', 'Fits their taste'),
    ('reason', 'similar_users', 'Chosen by similar users'),
    ('reason', 'next', 'Often comes next'),
    ('reason', 'trending', 'Trending'),
    ('reason', 'popular', 'Popular'),
    ('reason', 'category', 'Popular in its category'),
    ('reason', 'again', 'Had or looked at before'),
    ('reason', 'together', 'Shares orders or visits'),
    ('reason', 'content', 'Described like their choices'),
    ('reason', 'new', 'New in the catalogue'),
    ('because', 'similar_users', 'Chosen by other fans of'),
    ('because', 'next', 'Often comes after'),
    ('because', 'together', 'Often goes with'),
    ('because', 'content', 'Described much like'),
    ('split', 'nightly', 'Users who came back later'),
    ('split', 'fresh', 'Users who had just been active'),
    ('split', 'taste', 'Older choices of all users, hidden at random'),
    ('split', 'random', 'Choices hidden at random'),
    ('split', 'sessions', 'The rest of an order or a visit'),
    ('baseline', 'popular', 'popularity'),
    ('baseline', 'trending', 'short-term trends'),
    ('baseline', 'trending-slow', 'long-term trends'),
    -- BI tools sort by name, so the alphabet gives these the right order.
    ('band', 'Head', 'Best-known 1%'),
    ('band', 'Middle', 'Next 19%'),
    ('band', 'Tail', 'Other 80%'),
    ('kind', 'view', 'Views'),
    ('kind', 'cart', 'Added to a cart'),
    ('kind', 'purchase', 'Purchases'),
    ('kind', 'return', 'Returns'),
    ('kind', 'like', 'Likes'),
    ('kind', 'dislike', 'Dislikes'),
    ('kind', 'rating', 'Ratings')
) AS labels;

CREATE VIEW dashboard_events AS
SELECT run_id, is_live, started_at, name AS kind, label, entries AS events
FROM run_mix_shares
JOIN recsys_labels ON topic = 'kind' AND code = name
WHERE facet = 'kind';

-- A run of the first release counted no kinds, and had only ratings.
CREATE VIEW dashboard_nouns AS
SELECT CASE WHEN kinds = ratings THEN 'ratings' WHEN ratings = 0 THEN 'events'
            ELSE 'ratings and events' END AS history,
       CASE WHEN purchases > 0 AND opinions > 0 THEN 'likes and purchases'
            WHEN purchases > 0 THEN 'purchases'
            WHEN kinds > 0 AND opinions = 0 THEN 'views' ELSE 'likes' END AS likes,
       CASE WHEN purchases > 0 AND opinions > 0 THEN 'liked or bought'
            WHEN purchases > 0 THEN 'bought'
            WHEN kinds > 0 AND opinions = 0 THEN 'viewed' ELSE 'liked' END AS liked
FROM (
    SELECT count(*) AS kinds,
           count(CASE WHEN name = 'rating' THEN 1 END) AS ratings,
           count(CASE WHEN name IN ('rating', 'like') THEN 1 END) AS opinions,
           count(CASE WHEN name = 'purchase' THEN 1 END) AS purchases
    FROM run_mixes
    WHERE facet = 'kind' AND run_id = (SELECT live_run_id FROM recsys_state)
) AS counted;

-- The test that answers "Is it good?": the first of these in which the live run has enough users.
CREATE VIEW recsys_main_split AS
SELECT split
FROM recsys_state
JOIN run_metrics ON run_id = live_run_id AND model = served_model AND metric = 'ndcg'
ORDER BY users < 30,
         CASE split WHEN 'sessions' THEN 1 WHEN 'fresh' THEN 2 WHEN 'taste' THEN 3 ELSE 0 END
LIMIT 1;

CREATE VIEW recsys_scores AS
SELECT run.run_id, run.is_live, run.started_at, served_model, split, model, metric, k, value,
       score.error, score.users,
       CASE WHEN model = served_model THEN 'served' WHEN baseline.code IS NULL THEN 'model'
            ELSE 'baseline' END AS role,
       CASE WHEN model = served_model THEN 'What users see'
            ELSE coalesce('Baseline: ' || baseline.label, 'Model ' || model || ' alone') END
           AS series,
       coalesce(split = (SELECT split FROM recsys_main_split), false) AS is_main,
       score.users >= 30 AS enough
FROM runs AS run
JOIN run_metrics AS score ON score.run_id = run.run_id
LEFT JOIN recsys_labels AS baseline ON topic = 'baseline' AND code = model
WHERE run.status = 'published';

-- Of the blend's small inputs, only nDCG is measured, so the join leaves them out.
CREATE {or_replace} VIEW dashboard_quality AS
SELECT ndcg.run_id, is_live, started_at, ndcg.split, ndcg.model, role,
       ndcg.value AS ndcg, ndcg.error AS ndcg_error, hits.value AS hit_rate, ndcg.users,
       series, is_main, enough
FROM recsys_scores AS ndcg
JOIN run_metrics AS hits
  ON hits.run_id = ndcg.run_id AND hits.model = ndcg.model AND hits.split = ndcg.split
 AND hits.metric = 'hit_rate' AND hits.k = ndcg.k
WHERE ndcg.metric = 'ndcg';

CREATE {or_replace} VIEW dashboard_quality_by_activity AS
SELECT run_id, is_live, started_at, split, model,
       CASE metric WHEN 'ndcg_under_20' THEN 'Light (under 20)'
                   WHEN 'ndcg_20_to_99' THEN 'Medium (20 to 99)'
                   ELSE 'Very active (100 or more)' END AS activity,
       value AS ndcg, error AS ndcg_error, users, series, is_main, enough
FROM recsys_scores
WHERE metric IN ('ndcg_under_20', 'ndcg_20_to_99', 'ndcg_100_up');

-- A difference is clear if it passes two standard errors. Squares, since SQLite may lack sqrt().
CREATE VIEW dashboard_comparisons AS
SELECT own.run_id, is_live, started_at, own.split,
       (SELECT label FROM recsys_labels WHERE topic = 'split' AND code = own.split) AS test,
       is_main, own.users, own.value AS ndcg, own.error AS ndcg_error,
       (SELECT label FROM recsys_labels WHERE topic = 'baseline' AND code = rival.model)
           AS baseline,
       rival.value AS baseline_ndcg,
       CASE WHEN NOT enough THEN 'Too few to tell'
            WHEN (own.value - rival.value) * (own.value - rival.value)
                 <= 4 * (own.error * own.error + rival.error * rival.error)
                THEN 'No clear difference'
            WHEN own.value > rival.value THEN 'Better' ELSE 'Worse' END AS verdict
FROM recsys_scores AS own
JOIN run_metrics AS rival
  ON rival.run_id = own.run_id AND rival.split = own.split AND rival.metric = 'ndcg'
 AND rival.model = (
     SELECT model FROM recsys_labels CROSS JOIN run_metrics
     WHERE topic = 'baseline' AND model = code AND run_id = own.run_id AND split = own.split
       AND metric = 'ndcg'
     ORDER BY value DESC, model
     LIMIT 1
 )
WHERE own.model = served_model AND own.metric = 'ndcg';

CREATE {or_replace} VIEW dashboard_outcomes AS
SELECT run.run_id, run.started_at, scored_by_run_id, sampled, outcome.users, outcome.likes,
       hits, popular_hits,
       CAST(hits AS {double}) / nullif(outcome.likes, 0) AS hit_share,
       CAST(popular_hits AS {double}) / nullif(outcome.likes, 0) AS popular_hit_share,
       outcome.users >= 30 AS enough
FROM run_outcomes AS outcome
JOIN run_records AS run ON run.run_id = outcome.run_id
JOIN run_records AS scorer ON scorer.run_id = scored_by_run_id AND scorer.status = 'published';

CREATE {or_replace} VIEW dashboard_lists AS
SELECT run.run_id, run.is_live, run.started_at, entries, items_recommended,
       CAST(items_recommended AS {double}) / run.items AS coverage, compared_run_id, changed,
       overlap.value AS overlap, commonest.value AS commonest, overlap.users AS users_compared,
       new_items, new_items_recommended,
       CAST(new_entries AS {double}) / nullif(entries, 0) AS new_share, new_user_share
FROM runs AS run
JOIN run_summaries AS summary ON summary.run_id = run.run_id
LEFT JOIN run_metrics AS overlap
  ON overlap.run_id = run.run_id AND overlap.model = served_model
 AND overlap.split = 'published' AND overlap.metric = 'overlap'
LEFT JOIN run_metrics AS commonest
  ON commonest.run_id = run.run_id AND commonest.model = served_model
 AND commonest.split = 'published' AND commonest.metric = 'commonest'
WHERE run.status = 'published';

CREATE {or_replace} VIEW dashboard_popularity AS
SELECT run_id, is_live, started_at, name AS band, items, recommended_share, liked_share, label
FROM run_mix_shares
JOIN recsys_labels ON topic = 'band' AND code = name
WHERE facet = 'popularity';

CREATE {or_replace} VIEW dashboard_categories AS
SELECT run_id, is_live, started_at, name AS category, items, recommended_share, liked_share,
       recommended_share - liked_share AS excess
FROM run_mix_shares
WHERE facet = 'category';

CREATE {or_replace} VIEW dashboard_reasons AS
SELECT run_id, is_live, started_at, name AS reason, entries, recommended_share,
       coalesce(label, name) AS label
FROM run_mix_shares
LEFT JOIN recsys_labels ON topic = 'reason' AND code = name
WHERE facet = 'reason';

CREATE {or_replace} VIEW dashboard_user_list AS
SELECT user_id, rank, item_id, title, reason, because_title,
       coalesce(
           coalesce(
               (SELECT label FROM recsys_labels WHERE topic = 'because' AND code = reason),
               (SELECT 'Because they ' || liked FROM dashboard_nouns)
           ) || ' ' || because_title,
           (SELECT label FROM recsys_labels WHERE topic = 'reason' AND code = reason)
       ) AS why
FROM (
    SELECT user_id, rank, item_id,
           coalesce((SELECT title FROM items WHERE item_id = entry.item_id), 'Item ' || item_id)
               AS title,
           reason,
           coalesce(
               (SELECT title FROM items WHERE item_id = entry.because_item_id),
               'Item ' || because_item_id
           ) AS because_title
    FROM recommendations AS entry
) AS titled;
