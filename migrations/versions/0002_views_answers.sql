-- The questions at the top of every dashboard and in `status`. Each of these views answers one, in
-- at most one row. docs/dashboards.md gives the rules.
CREATE VIEW recsys_answer_healthy AS
SELECT CASE WHEN last.status <> 'published' THEN 'No: the last run ' || ending
            WHEN age_hours > 26 THEN 'No: the lists are old'
            WHEN is_empty THEN 'No: the lists are empty' ELSE 'Yes' END AS answer,
       CASE WHEN last.status <> 'published' OR age_hours > 26 OR is_empty THEN 'bad'
            ELSE 'good' END AS tone,
       coalesce('Run ' || live.run_id || ' is live, and ' || age || ' old.', 'No run is live.')
       || CASE WHEN age_hours > 26 THEN ' A nightly job would have replaced it.' ELSE '' END
       || CASE WHEN last.status <> 'published'
                   THEN ' Run ' || last.run_id || ' ' || ending || '. ' || coalesce(error, '')
               WHEN last.run_id > live.run_id THEN ' Run ' || last.run_id || ' was rolled back.'
               ELSE '' END AS detail
FROM (
    SELECT run_id, status, error,
           CASE status WHEN 'rejected' THEN 'was rejected' ELSE 'failed' END AS ending
    FROM dashboard_runs WHERE status <> 'running' ORDER BY run_id DESC LIMIT 1
) AS last
LEFT JOIN (
    SELECT run_id, age_hours,
           CASE WHEN age_hours >= 48 THEN {count:age_hours / 24} || ' days'
                WHEN age_hours >= 2 THEN {count:age_hours} || ' hours'
                WHEN age_hours * 60 >= 2 THEN {count:age_hours * 60} || ' minutes'
                ELSE 'under 2 minutes' END AS age,
           EXISTS (
               SELECT 1 FROM run_metrics
               WHERE run_id = run.run_id AND split = 'published' AND metric = 'empty' AND value = 1
           ) AS is_empty
    FROM dashboard_runs AS run WHERE is_live
) AS live ON true;

-- One user's hits come together, so a clear difference is three times a count's usual error.
CREATE VIEW recsys_answer_worked AS
SELECT CASE WHEN users < 30 THEN 'Too few to tell'
            WHEN is_clear AND ours > popular THEN 'Yes' WHEN is_clear THEN 'No'
            WHEN ours > popular THEN 'Not clearly' ELSE 'No better than popular' END AS answer,
       CASE WHEN users < 30 THEN 'unknown' WHEN ours <= popular THEN 'bad'
            WHEN is_clear THEN 'good' ELSE 'mixed' END AS tone,
       'The top 10s of '
       || CASE WHEN first = last THEN 'run ' ELSE 'runs ' || first || ' to ' END || last
       || ' held ' || {count:ours} || ' of ' || {count:later} || ' later ' || likes
       || CASE WHEN users < 30 THEN '' ELSE ' (' || {share:1.0 * ours / later} || ')' END
       || '. The popular list held ' || {count:popular}
       || CASE WHEN users < 30 THEN '. That rests on fewer than 30 users.'
               ELSE ' (' || {share:1.0 * popular / later} || ').' END
       || CASE WHEN in_experiments = 0 THEN ''
               ELSE ' In an experiment, each user counts with their variant''s list.' END AS detail
FROM dashboard_nouns, (
    SELECT min(run_id) AS first, max(run_id) AS last, sum(users) AS users, sum(likes) AS later,
           sum(hits) AS ours, sum(popular_hits) AS popular, count(experiment) AS in_experiments,
           sum(hits - popular_hits) * sum(hits - popular_hits) > 9 * sum(hits + popular_hits)
               AS is_clear
    FROM (
        SELECT outcome.*, experiment
        FROM dashboard_outcomes AS outcome JOIN run_records USING (run_id)
        WHERE outcome.likes > 0 ORDER BY run_id DESC LIMIT 7
    ) AS newest
) AS pooled
WHERE later > 0;

-- A run's scores know nothing of variants, so during an experiment not all users see what they judge.
CREATE VIEW recsys_caveats AS
SELECT run_id,
       CASE WHEN experiment IS NULL THEN ''
            ELSE ' That is without the experiment''s variants.' END AS caveat
FROM run_records;

CREATE VIEW recsys_answer_good AS
SELECT CASE WHEN users < 30 THEN verdict
            WHEN verdict = 'Better' THEN 'Yes' WHEN verdict = 'Worse' THEN 'No'
            WHEN ndcg > baseline_ndcg THEN 'Not clearly' ELSE 'No better than a baseline' END
           AS answer,
       CASE WHEN users < 30 THEN 'unknown' WHEN ndcg <= baseline_ndcg THEN 'bad'
            WHEN verdict = 'Better' THEN 'good' ELSE 'mixed' END AS tone,
       'What users see scores ' || {score:ndcg} || ' out of 1. The best baseline, ' || baseline
       || ', scores ' || {score:baseline_ndcg} || '. '
       || CASE split WHEN 'sessions' THEN 'Orders or visits' ELSE 'Users' END
       || ' tested: ' || {count:users} || '.' || caveat AS detail
FROM dashboard_comparisons JOIN recsys_caveats USING (run_id)
WHERE is_live AND is_main;

CREATE VIEW recsys_answer_personal AS
SELECT CASE WHEN users_compared < 30 THEN 'Too few to tell'
            WHEN overlap < 0.25 THEN 'Yes' WHEN overlap < 0.5 THEN 'Partly' ELSE 'No' END AS answer,
       CASE WHEN users_compared < 30 THEN 'unknown'
            WHEN overlap < 0.25 THEN 'good' WHEN overlap < 0.5 THEN 'mixed' ELSE 'bad' END AS tone,
       'Two users share ' || {share:overlap} || ' of a top 10. The commonest item is in '
       || {share:commonest} || ' of top 10s. Users compared: ' || {count:users_compared} || '.'
       || caveat AS detail
FROM dashboard_lists JOIN recsys_caveats USING (run_id)
WHERE is_live AND overlap IS NOT NULL;

-- Of the newest experiment's results, the one that matters most: a fault, a harm, then a gain.
-- "No" is not said while it is too early for a variant in the same metric, or for a weightier one.
CREATE VIEW recsys_answer_experiment AS
SELECT CASE finding WHEN 'shares_off' THEN 'The experiment is faulty'
                    WHEN 'worse' THEN 'Yes: ' || variant || ' does worse'
                    WHEN 'better' THEN 'Yes: ' || variant || ' does better'
                    WHEN 'same' THEN 'No' WHEN 'early' THEN 'Too early to tell'
                    ELSE 'Not clear' END AS answer,
       CASE finding WHEN 'shares_off' THEN 'bad' WHEN 'worse' THEN 'bad' WHEN 'better' THEN 'good'
                    WHEN 'same' THEN 'mixed' ELSE 'unknown' END AS tone,
       'The experiment "' || experiment || '" is ' || status || '. Variant "' || variant || '": '
       || verdict || ' Users compared: ' || {count:users} || ' with ' || {count:control_users} || '.'
           AS detail
FROM dashboard_experiments
JOIN (
    SELECT experiment, metric, users AS control_users FROM experiment_figures WHERE position = 0
) AS control USING (experiment, metric)
WHERE is_latest AND position > 0
ORDER BY CASE finding WHEN 'shares_off' THEN 0 WHEN 'worse' THEN 1 WHEN 'better' THEN 2
                      WHEN 'unclear' THEN 3 ELSE 4 END,
         CASE metric WHEN 'revenue' THEN 0 WHEN 'purchases' THEN 1 ELSE 2 END,
         finding = 'same', position
LIMIT 1;

CREATE VIEW dashboard_answers AS
SELECT column1 AS position, column2 AS topic, column3 AS question,
       coalesce(answer, 'Not yet known') AS answer, coalesce(tone, 'unknown') AS tone,
       coalesce(detail, column4) AS detail
FROM (VALUES
    (1, 'healthy', 'Is it healthy?', 'No run has ended yet.'),
    (2, 'experiment', 'Does it make a difference?', 'Only an experiment can tell, and none has run.'),
    (3, 'worked', 'Did it work?', 'It takes a second run, and activity dated after the first.'),
    (4, 'good', 'Is it good?', 'There is too little data to test the lists on.'),
    (5, 'personal', 'Is it personal?', 'No run has compared users'' lists yet.')
) AS asked
LEFT JOIN (
    SELECT 'healthy' AS topic, * FROM recsys_answer_healthy
    UNION ALL SELECT 'experiment', * FROM recsys_answer_experiment
    UNION ALL SELECT 'worked', * FROM recsys_answer_worked
    UNION ALL SELECT 'good', * FROM recsys_answer_good
    UNION ALL SELECT 'personal', * FROM recsys_answer_personal
) AS answered ON topic = column2;
