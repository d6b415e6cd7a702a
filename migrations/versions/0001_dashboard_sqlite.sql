-- The dashboard views that need SQLite's own functions for times and JSON.
CREATE VIEW dashboard_runs AS
SELECT run_id, is_live, started_at, finished_at,
       CASE WHEN status = 'running' AND NOT EXISTS (
                SELECT 1 FROM job_leases
                WHERE job = 'train' AND julianday(expires_at) > julianday('now')
            ) THEN 'failed' ELSE status END AS status,
       round(86400 * (julianday(finished_at) - julianday(started_at)), 3) AS seconds,
       CASE WHEN is_live THEN 24 * (julianday('now') - julianday(finished_at)) END AS age_hours,
       served_model, ratings, likes, users, items, error
FROM runs;

CREATE VIEW dashboard_stages AS
SELECT run_id, is_live, started_at, stage.key AS stage, CAST(stage.value AS real) AS seconds
FROM runs, json_each(runs.stages) AS stage;
