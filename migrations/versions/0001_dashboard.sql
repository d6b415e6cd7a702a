-- What `train` sums up for dashboards, and the views over it that are the same on both databases.
CREATE TABLE run_summaries (
    run_id integer NOT NULL PRIMARY KEY,
    newest_rating bigint,
    entries bigint NOT NULL,
    items_recommended integer NOT NULL,
    compared_run_id integer,
    changed {double}
);

CREATE TABLE run_mixes (
    facet text NOT NULL,
    run_id integer NOT NULL,
    name text NOT NULL,
    items integer,
    entries bigint NOT NULL,
    likes bigint,
    PRIMARY KEY (facet, run_id, name)
) {clustered};

CREATE TABLE run_outcomes (
    run_id integer NOT NULL PRIMARY KEY,
    scored_by_run_id integer NOT NULL,
    sampled boolean NOT NULL,
    users integer NOT NULL,
    likes integer NOT NULL,
    hits integer NOT NULL,
    popular_hits integer NOT NULL
);

CREATE TABLE run_blocked_items (
    run_id integer NOT NULL,
    item_id {item} NOT NULL,
    PRIMARY KEY (run_id, item_id)
) {clustered};

CREATE VIEW dashboard_quality AS
SELECT run.run_id, run.is_live, run.started_at, ndcg.split, ndcg.model,
       CASE WHEN ndcg.model = run.served_model THEN 'served'
            WHEN ndcg.model IN ('popular', 'trending', 'trending-slow') THEN 'baseline'
            ELSE 'model' END AS role,
       ndcg.value AS ndcg, ndcg.error AS ndcg_error, hits.value AS hit_rate, ndcg.users
FROM runs AS run
JOIN run_metrics AS hits ON hits.run_id = run.run_id AND hits.metric = 'hit_rate'
JOIN run_metrics AS ndcg
  ON ndcg.run_id = hits.run_id AND ndcg.model = hits.model AND ndcg.split = hits.split
 AND ndcg.metric = 'ndcg' AND ndcg.k = hits.k
WHERE run.status = 'published';

-- BI tools sort groups by name, so here and for `band` the alphabet gives the right order.
CREATE VIEW dashboard_quality_by_activity AS
SELECT run.run_id, run.is_live, run.started_at, split, model,
       CASE metric WHEN 'ndcg_under_20' THEN 'Light (under 20)'
                   WHEN 'ndcg_20_to_99' THEN 'Medium (20 to 99)'
                   ELSE 'Very active (100 or more)' END AS activity,
       value AS ndcg, metric.error AS ndcg_error, metric.users
FROM runs AS run
JOIN run_metrics AS metric ON metric.run_id = run.run_id
WHERE run.status = 'published' AND metric IN ('ndcg_under_20', 'ndcg_20_to_99', 'ndcg_100_up');

CREATE VIEW dashboard_outcomes AS
SELECT run.run_id, run.started_at, scored_by_run_id, sampled, outcome.users, outcome.likes,
       hits, popular_hits,
       CAST(hits AS {double}) / nullif(outcome.likes, 0) AS hit_share,
       CAST(popular_hits AS {double}) / nullif(outcome.likes, 0) AS popular_hit_share
FROM run_outcomes AS outcome
JOIN run_records AS run ON run.run_id = outcome.run_id
JOIN run_records AS scorer ON scorer.run_id = scored_by_run_id AND scorer.status = 'published';

CREATE VIEW dashboard_lists AS
SELECT run.run_id, run.is_live, run.started_at, entries, items_recommended,
       CAST(items_recommended AS {double}) / run.items AS coverage, compared_run_id, changed
FROM runs AS run
JOIN run_summaries AS summary ON summary.run_id = run.run_id
WHERE run.status = 'published';

CREATE VIEW run_mix_shares AS
SELECT facet, run.run_id, run.is_live, run.started_at, name, mix.items, mix.entries,
       CAST(mix.entries AS {double}) / nullif(summary.entries, 0) AS recommended_share,
       CAST(mix.likes AS {double}) / run.likes AS liked_share
FROM runs AS run
JOIN run_summaries AS summary ON summary.run_id = run.run_id
JOIN run_mixes AS mix ON mix.run_id = run.run_id
WHERE run.status = 'published';

CREATE VIEW dashboard_popularity AS
SELECT run_id, is_live, started_at, name AS band, items, recommended_share, liked_share
FROM run_mix_shares
WHERE facet = 'popularity';

CREATE VIEW dashboard_categories AS
SELECT run_id, is_live, started_at, name AS category, items, recommended_share, liked_share
FROM run_mix_shares
WHERE facet = 'category';

CREATE VIEW dashboard_reasons AS
SELECT run_id, is_live, started_at, name AS reason, entries, recommended_share
FROM run_mix_shares
WHERE facet = 'reason';

CREATE VIEW dashboard_top_items AS
SELECT CAST(row_number() OVER (ORDER BY times_recommended DESC, position) AS integer) AS rank,
       item_id,
       coalesce((SELECT title FROM items WHERE item_id = top.item_id), 'Item ' || item_id)
           AS title,
       times_recommended,
       CAST(times_recommended AS {double}) / (SELECT users FROM runs WHERE is_live) AS user_share,
       likes
FROM (
    SELECT item_id, position, times_recommended, likes
    FROM run_items
    WHERE run_id = (SELECT live_run_id FROM recsys_state) AND times_recommended > 0
    ORDER BY times_recommended DESC, position
    LIMIT 100
) AS top;

CREATE VIEW dashboard_topics AS
SELECT topic.topic_id, label, size, rank, item_id,
       coalesce((SELECT title FROM items WHERE item_id = member.item_id), 'Item ' || item_id)
           AS title,
       likes
FROM (
    SELECT topic_id, item_id, likes,
           CAST(row_number() OVER (PARTITION BY topic_id ORDER BY likes DESC, position) AS integer)
               AS rank
    FROM run_items
    WHERE run_id = (SELECT live_run_id FROM recsys_state) AND topic_id IS NOT NULL
) AS member
JOIN topics AS topic ON topic.topic_id = member.topic_id
WHERE rank <= 5;

CREATE VIEW dashboard_users AS
SELECT user_id,
       (SELECT count(*) FROM ratings WHERE user_id = listed.user_id) AS ratings,
       (SELECT count(*) FROM likes WHERE user_id = listed.user_id) AS likes
FROM (
    SELECT DISTINCT user_id
    FROM run_lists
    WHERE run_id = (SELECT live_run_id FROM recsys_state) AND NOT replaced
    ORDER BY user_id
    LIMIT 100
) AS listed;

CREATE VIEW dashboard_user_likes AS
SELECT user_id, item_id,
       coalesce((SELECT title FROM items WHERE item_id = likes.item_id), 'Item ' || item_id)
           AS title,
       rating, rated_at
FROM likes;

CREATE VIEW dashboard_user_list AS
SELECT user_id, rank, item_id,
       coalesce((SELECT title FROM items WHERE item_id = entry.item_id), 'Item ' || item_id)
           AS title,
       reason,
       coalesce(
           (SELECT title FROM items WHERE item_id = entry.because_item_id),
           'Item ' || because_item_id
       ) AS because_title
FROM recommendations AS entry;
