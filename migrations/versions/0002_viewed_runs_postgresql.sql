-- A run whose job is gone has the error that `status` gives it, before any job can record that.
CREATE OR REPLACE VIEW dashboard_runs AS
SELECT run_id, is_live, started_at, finished_at,
       CASE WHEN lost THEN 'failed' ELSE status END AS status,
       date_part('epoch', finished_at - started_at) AS seconds,
       CASE WHEN is_live THEN date_part('epoch', statement_timestamp() - finished_at) / 3600 END
           AS age_hours,
       served_model, ratings, likes, users, items,
       CASE WHEN lost THEN 'The job was killed, or lost its database.' ELSE error END AS error
FROM (
    SELECT *, status = 'running' AND NOT EXISTS (
        SELECT FROM job_leases WHERE job = 'train' AND expires_at > statement_timestamp()
    ) AS lost
    FROM runs
) AS run;
