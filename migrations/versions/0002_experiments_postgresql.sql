COMMENT ON VIEW dashboard_experiments IS
    'How each variant of an experiment does against the control. It may be read every day.';

COMMENT ON COLUMN dashboard_experiments.experiment IS 'Its name.';

COMMENT ON COLUMN dashboard_experiments.status IS
    'running, finished, or paused while a run from before it is live.';

COMMENT ON COLUMN dashboard_experiments.started_at IS 'When its first run was published.';

COMMENT ON COLUMN dashboard_experiments.ended_at IS 'When the first run without it was published.';

COMMENT ON COLUMN dashboard_experiments.measured_at IS 'When these figures were counted.';

COMMENT ON COLUMN dashboard_experiments.is_latest IS
    'Whether this is the experiment that is under way, or else the one that ended last.';

COMMENT ON COLUMN dashboard_experiments.variant IS 'The name of a group of users.';

COMMENT ON COLUMN dashboard_experiments.position IS
    'The variant''s place in the settings. 0 is the control.';

COMMENT ON COLUMN dashboard_experiments.shows IS 'Which lists these users get.';

COMMENT ON COLUMN dashboard_experiments.share IS
    'The share of users that it should have, from 0 to 1.';

COMMENT ON COLUMN dashboard_experiments.metric IS 'likes, purchases or revenue.';

COMMENT ON COLUMN dashboard_experiments.users IS 'All who were assigned to it, active or not.';

COMMENT ON COLUMN dashboard_experiments.active_users IS
    'Those with any of the metric since the start.';

COMMENT ON COLUMN dashboard_experiments.mean IS 'The metric for each user since the start.';

COMMENT ON COLUMN dashboard_experiments.lift IS 'The gain over the control: 0.1 is 10% more.';

COMMENT ON COLUMN dashboard_experiments.lift_low IS 'The least that the true lift is likely to be.';

COMMENT ON COLUMN dashboard_experiments.lift_high IS 'The most that the true lift is likely to be.';

COMMENT ON COLUMN dashboard_experiments.finding IS
    'control, early, unclear, same, better, worse or shares_off.';

COMMENT ON COLUMN dashboard_experiments.days_needed IS
    'How many more days are likely to be needed.';

COMMENT ON COLUMN dashboard_experiments.verdict IS 'The result in words.';
