ALTER TABLE run_records ADD COLUMN experiment text;

-- `started_at` is null until its first run is published. `variants` lists each one's name, what it
-- shows, and its share.
CREATE TABLE experiment_records (
    experiment text NOT NULL PRIMARY KEY,
    variants {json} NOT NULL,
    started_at {time},
    ended_at {time},
    measured_at {time}
);

-- With each user's totals as they were at the start, so that old events may be deleted: those of
-- the last four weeks, those before, and those of rows without a time.
CREATE TABLE experiment_members (
    user_id {user} NOT NULL,
    experiment text NOT NULL,
    variant text NOT NULL,
    recent_likes {double} NOT NULL,
    recent_purchases {double} NOT NULL,
    recent_revenue {double} NOT NULL,
    earlier_likes {double} NOT NULL,
    earlier_purchases {double} NOT NULL,
    earlier_revenue {double} NOT NULL,
    undated_likes {double} NOT NULL,
    undated_purchases {double} NOT NULL,
    undated_revenue {double} NOT NULL,
    PRIMARY KEY (user_id, experiment)
) {clustered};

CREATE TABLE experiment_figures (
    experiment text NOT NULL,
    variant text NOT NULL,
    metric text NOT NULL,
    position integer NOT NULL,
    shows text NOT NULL,
    share {double} NOT NULL,
    recorded boolean NOT NULL,
    users integer NOT NULL,
    active_users integer NOT NULL,
    mean {double} NOT NULL,
    lift {double},
    lift_low {double},
    lift_high {double},
    finding text NOT NULL,
    days_needed integer,
    verdict text NOT NULL,
    PRIMARY KEY (experiment, variant, metric)
);

CREATE VIEW experiment_users AS
SELECT experiment, user_id, variant
FROM experiment_members
WHERE experiment IN (SELECT experiment FROM experiment_records WHERE started_at IS NOT NULL);

CREATE VIEW experiment_results AS
SELECT experiment, variant, metric, users, mean, lift, lift_low, lift_high, verdict
FROM experiment_figures;

CREATE VIEW dashboard_experiments AS
SELECT experiment,
       CASE WHEN ended_at IS NOT NULL THEN 'finished'
            WHEN experiment = (
                SELECT experiment FROM run_records
                WHERE run_id = (SELECT live_run_id FROM recsys_state)
            ) THEN 'running'
            ELSE 'paused' END AS status,
       started_at, ended_at, measured_at,
       experiment = (
           SELECT experiment FROM experiment_records WHERE started_at IS NOT NULL
           ORDER BY ended_at DESC NULLS FIRST LIMIT 1
       ) AS is_latest,
       variant, position, shows, share, metric, users, active_users, mean,
       lift, lift_low, lift_high, finding, days_needed, verdict
FROM experiment_records JOIN experiment_figures USING (experiment)
WHERE recorded;
