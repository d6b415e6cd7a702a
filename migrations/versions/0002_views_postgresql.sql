-- The comments that BI tools show. First, for columns that mean the same in every view.
DO $$
DECLARE view_name text; column_name text; meaning text;
BEGIN
    FOR view_name, column_name, meaning IN
        SELECT relname, attname, shared.meaning
        FROM (VALUES
            ('run_id', 'The run. Later runs have higher numbers.'),
            ('is_live', 'Whether this run is the one being served.'),
            ('started_at', 'When the run started.'),
            ('split', 'What was hidden. dashboard_comparisons.test says it in words.'),
            ('ndcg', 'nDCG@10 on held-out likes, from 0 to 1. Higher is better.'),
            ('ndcg_error', 'The standard error of ndcg.'),
            ('series', 'The model, named by its role.'),
            ('is_main', 'Whether this is the split by which the live run is judged.'),
            ('enough', 'Whether it rests on at least 30 users.'),
            ('label', 'Its name in plain words.')
        ) AS shared (name, meaning)
        JOIN pg_attribute ON attname = shared.name
        JOIN pg_class ON pg_class.oid = attrelid
        JOIN pg_namespace ON pg_namespace.oid = relnamespace
        WHERE nspname = current_schema() AND relname IN (
            'dashboard_quality', 'dashboard_quality_by_activity', 'dashboard_comparisons',
            'dashboard_outcomes', 'dashboard_popularity', 'dashboard_reasons', 'dashboard_events'
        )
    LOOP
        EXECUTE format('COMMENT ON COLUMN %I.%I IS %L', view_name, column_name, meaning);
    END LOOP;
END $$;

COMMENT ON VIEW dashboard_answers IS 'The main questions about the lists, answered in words.';
COMMENT ON COLUMN dashboard_answers.position IS 'The order in which to show them.';
COMMENT ON COLUMN dashboard_answers.topic IS 'A fixed word for the question.';
COMMENT ON COLUMN dashboard_answers.question IS 'What is asked.';
COMMENT ON COLUMN dashboard_answers.answer IS 'The answer, in a few words.';
COMMENT ON COLUMN dashboard_answers.tone IS 'good, mixed, bad or unknown.';
COMMENT ON COLUMN dashboard_answers.detail IS 'The evidence, in whole sentences.';

COMMENT ON VIEW dashboard_comparisons IS
    'What users see against the best baseline, in each test of each run.';
COMMENT ON COLUMN dashboard_comparisons.test IS 'The split, in plain words.';
COMMENT ON COLUMN dashboard_comparisons.users IS 'The number of users, orders or visits tested.';
COMMENT ON COLUMN dashboard_comparisons.baseline IS 'The baseline that scored best.';
COMMENT ON COLUMN dashboard_comparisons.baseline_ndcg IS 'Its nDCG@10.';
COMMENT ON COLUMN dashboard_comparisons.verdict IS
    'Better, Worse, No clear difference, or Too few to tell.';

COMMENT ON VIEW dashboard_events IS 'What each run trained on, by kind.';
COMMENT ON COLUMN dashboard_events.kind IS 'As in events.kind, or "rating".';
COMMENT ON COLUMN dashboard_events.events IS 'Rows of that kind, those of guests included.';

COMMENT ON VIEW dashboard_nouns IS 'One row: the words that suit what this site records.';
COMMENT ON COLUMN dashboard_nouns.history IS 'For all rows, such as "events".';
COMMENT ON COLUMN dashboard_nouns.likes IS 'For what counts as a like, such as "purchases".';
COMMENT ON COLUMN dashboard_nouns.liked IS 'The verb for that, such as "bought".';

COMMENT ON COLUMN dashboard_lists.overlap IS 'The share of a top 10 that two users have in common.';
COMMENT ON COLUMN dashboard_lists.commonest IS 'The share of top 10s that hold the commonest item.';
COMMENT ON COLUMN dashboard_lists.users_compared IS 'The users behind overlap and commonest.';
COMMENT ON COLUMN dashboard_lists.new_items IS 'Items that the run offered as new.';
COMMENT ON COLUMN dashboard_lists.new_items_recommended IS 'Those that are in at least one list.';
COMMENT ON COLUMN dashboard_lists.new_share IS 'Their share of all list entries.';
COMMENT ON COLUMN dashboard_lists.new_user_share IS 'The share of users with one in their top 10.';
COMMENT ON COLUMN dashboard_categories.excess IS 'recommended_share less liked_share.';
COMMENT ON COLUMN dashboard_user_list.why IS 'The reason in plain words, with because_title.';
COMMENT ON COLUMN dashboard_runs.ratings IS 'Ratings and events trained on.';
COMMENT ON COLUMN dashboard_runs.likes IS 'Likes among them, with purchases that were kept.';
COMMENT ON COLUMN dashboard_runs.users IS 'Users with a rating or an event.';

-- A role that could read the dashboards goes on being able to. None of these names a user.
DO $$
DECLARE reader text;
BEGIN
    FOR reader IN
        SELECT coalesce(nullif(grantee, 0)::regrole::text, 'PUBLIC')
        FROM pg_class, aclexplode(relacl)
        WHERE oid = 'dashboard_outcomes'::regclass AND privilege_type = 'SELECT'
    LOOP
        EXECUTE 'GRANT SELECT ON dashboard_answers, dashboard_comparisons, dashboard_events,'
            ' dashboard_experiments, dashboard_nouns TO ' || reader;
    END LOOP;
END $$;
