DROP VIEW dashboard_runs;

-- A run whose job is gone has the error that `status` gives it, before any job can record that.
CREATE VIEW dashboard_runs AS
SELECT run_id, is_live, started_at, finished_at,
       CASE WHEN lost THEN 'failed' ELSE status END AS status,
       round(86400 * (julianday(finished_at) - julianday(started_at)), 3) AS seconds,
       CASE WHEN is_live THEN 24 * (julianday('now') - julianday(finished_at)) END AS age_hours,
       served_model, ratings, likes, users, items,
       CASE WHEN lost THEN 'The job was killed, or lost its database.' ELSE error END AS error
FROM (
    SELECT *, status = 'running' AND NOT EXISTS (
        SELECT 1 FROM job_leases WHERE job = 'train' AND julianday(expires_at) > julianday('now')
    ) AS lost
    FROM runs
) AS run;

-- 0002_views.sql makes these again, with more columns.
DROP VIEW dashboard_quality;

DROP VIEW dashboard_quality_by_activity;

DROP VIEW dashboard_outcomes;

DROP VIEW dashboard_lists;

DROP VIEW dashboard_popularity;

DROP VIEW dashboard_categories;

DROP VIEW dashboard_reasons;

DROP VIEW dashboard_user_list;
