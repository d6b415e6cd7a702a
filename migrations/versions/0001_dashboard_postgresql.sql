-- The dashboard views that need Postgres's own functions for times and JSON, and the comments that
-- BI tools show.
CREATE VIEW dashboard_runs AS
SELECT run_id, is_live, started_at, finished_at,
       CASE WHEN status = 'running' AND NOT EXISTS (
                SELECT FROM job_leases WHERE job = 'train' AND expires_at > statement_timestamp()
            ) THEN 'failed' ELSE status END AS status,
       date_part('epoch', finished_at - started_at) AS seconds,
       CASE WHEN is_live THEN date_part('epoch', statement_timestamp() - finished_at) / 3600 END
           AS age_hours,
       served_model, ratings, likes, users, items, error
FROM runs;

CREATE VIEW dashboard_stages AS
SELECT run_id, is_live, started_at, stage.key AS stage, stage.value::double precision AS seconds
FROM runs, jsonb_each_text(runs.stages) AS stage;

-- Columns that mean the same in every view that has them.
DO $$
DECLARE view_name text; column_name text; meaning text;
BEGIN
    FOR view_name, column_name, meaning IN
        SELECT relname, attname, shared.meaning
        FROM (VALUES
            ('run_id', 'The run. Later runs have higher numbers.'),
            ('is_live', 'Whether this run is the one being served.'),
            ('started_at', 'When the run started.'),
            ('split',
             'nightly: users who came back later. fresh: users who had just rated. random: no times.'),
            ('model', 'A model, the blend of them, or a baseline.'),
            ('ndcg', 'nDCG@10 on held-out likes, from 0 to 1. Higher is better.'),
            ('ndcg_error', 'The standard error of ndcg.'),
            ('recommended_share', 'Its share of all list entries, from 0 to 1.'),
            ('liked_share', 'Its share of all likes, from 0 to 1.'),
            ('user_id', 'The user.'),
            ('item_id', 'The item.'),
            ('title', 'The item''s title, or else "Item" and its id.')
        ) AS shared (name, meaning)
        JOIN pg_attribute ON attname = shared.name
        JOIN pg_class ON pg_class.oid = attrelid
        JOIN pg_namespace ON pg_namespace.oid = relnamespace
        WHERE nspname = current_schema() AND relname IN (
            'dashboard_runs', 'dashboard_stages', 'dashboard_quality',
            'dashboard_quality_by_activity', 'dashboard_outcomes', 'dashboard_lists',
            'dashboard_popularity', 'dashboard_categories', 'dashboard_reasons',
            'dashboard_top_items', 'dashboard_topics', 'dashboard_users', 'dashboard_user_likes',
            'dashboard_user_list'
        )
    LOOP
        EXECUTE format('COMMENT ON COLUMN %I.%I IS %L', view_name, column_name, meaning);
    END LOOP;
END $$;

COMMENT ON VIEW dashboard_runs IS 'Is it healthy? A row for each run of train.';
COMMENT ON COLUMN dashboard_runs.finished_at IS 'When the run ended.';
COMMENT ON COLUMN dashboard_runs.status IS
    'running, published, rejected (by the quality gate) or failed.';
COMMENT ON COLUMN dashboard_runs.seconds IS 'From start to end.';
COMMENT ON COLUMN dashboard_runs.age_hours IS
    'Hours since the live run ended. Null for other runs.';
COMMENT ON COLUMN dashboard_runs.served_model IS 'The model whose lists users are shown.';
COMMENT ON COLUMN dashboard_runs.ratings IS 'Ratings trained on.';
COMMENT ON COLUMN dashboard_runs.likes IS 'Likes among those ratings.';
COMMENT ON COLUMN dashboard_runs.users IS 'Users with a rating.';
COMMENT ON COLUMN dashboard_runs.items IS 'Items in the catalogue or with a rating.';
COMMENT ON COLUMN dashboard_runs.error IS 'Why the run was not published.';

COMMENT ON VIEW dashboard_stages IS 'Where the time goes: a row for each stage of each run.';
COMMENT ON COLUMN dashboard_stages.stage IS 'What train was doing.';
COMMENT ON COLUMN dashboard_stages.seconds IS 'The time that it took.';

COMMENT ON VIEW dashboard_quality IS
    'Is it good? Each model and baseline, scored on held-out likes in each run.';
COMMENT ON COLUMN dashboard_quality.role IS 'served (what users are shown), model or baseline.';
COMMENT ON COLUMN dashboard_quality.hit_rate IS
    'The share of lists with a held-out like in their top 10.';
COMMENT ON COLUMN dashboard_quality.users IS 'The number of held-out lists scored.';

COMMENT ON VIEW dashboard_quality_by_activity IS
    'The same scores, apart for users with few, some and many ratings.';
COMMENT ON COLUMN dashboard_quality_by_activity.activity IS 'How many ratings the users had.';
COMMENT ON COLUMN dashboard_quality_by_activity.users IS 'The number of held-out lists scored.';

COMMENT ON VIEW dashboard_outcomes IS
    'Did it work? Later likes that were in a run''s top 10. It shows prediction, not cause.';
COMMENT ON COLUMN dashboard_outcomes.scored_by_run_id IS 'The later run that counted the likes.';
COMMENT ON COLUMN dashboard_outcomes.sampled IS
    'Whether the counts are of a sample of 10,000 active users.';
COMMENT ON COLUMN dashboard_outcomes.users IS 'Users with a list from the run, and a later like.';
COMMENT ON COLUMN dashboard_outcomes.likes IS 'Their likes dated after the run''s newest rating.';
COMMENT ON COLUMN dashboard_outcomes.hits IS
    'Those likes that were in the user''s top 10 as first published.';
COMMENT ON COLUMN dashboard_outcomes.popular_hits IS
    'Those in the 10 most popular items that the user had not rated.';
COMMENT ON COLUMN dashboard_outcomes.hit_share IS 'hits / likes.';
COMMENT ON COLUMN dashboard_outcomes.popular_hit_share IS 'popular_hits / likes.';

COMMENT ON VIEW dashboard_lists IS
    'How much of the catalogue each run''s lists hold, and how much they changed.';
COMMENT ON COLUMN dashboard_lists.entries IS 'Entries in all lists together.';
COMMENT ON COLUMN dashboard_lists.items_recommended IS 'Items that are in at least one list.';
COMMENT ON COLUMN dashboard_lists.coverage IS 'items_recommended as a share of all items.';
COMMENT ON COLUMN dashboard_lists.compared_run_id IS 'The run that was live before.';
COMMENT ON COLUMN dashboard_lists.changed IS
    'The share of top-10 entries that are new since that run.';

COMMENT ON VIEW dashboard_popularity IS
    'The share of famous and of obscure items in each run''s lists, and among likes.';
COMMENT ON COLUMN dashboard_popularity.band IS
    'Head: the most rated 1% of items. Middle: the next 19%. Tail: the rest.';
COMMENT ON COLUMN dashboard_popularity.items IS 'Items in the band.';

COMMENT ON VIEW dashboard_categories IS
    'The 30 largest categories: their share in each run''s lists, and among likes.';
COMMENT ON COLUMN dashboard_categories.category IS 'An item counts in each of its categories.';
COMMENT ON COLUMN dashboard_categories.items IS 'Items in the category.';

COMMENT ON VIEW dashboard_reasons IS 'The share of each reason in each run''s lists.';
COMMENT ON COLUMN dashboard_reasons.reason IS 'As in recommendations.reason.';
COMMENT ON COLUMN dashboard_reasons.entries IS 'List entries with this reason.';

COMMENT ON VIEW dashboard_top_items IS
    'The 100 items that are in the most of the live run''s lists.';
COMMENT ON COLUMN dashboard_top_items.rank IS '1 for the most recommended.';
COMMENT ON COLUMN dashboard_top_items.times_recommended IS 'The number of lists that it is in.';
COMMENT ON COLUMN dashboard_top_items.user_share IS 'The share of users who have it in their list.';
COMMENT ON COLUMN dashboard_top_items.likes IS 'Its number of likes.';

COMMENT ON VIEW dashboard_topics IS 'The five most liked items of each topic of the live run.';
COMMENT ON COLUMN dashboard_topics.topic_id IS '1 for the most liked topic.';
COMMENT ON COLUMN dashboard_topics.label IS 'What sets the topic apart.';
COMMENT ON COLUMN dashboard_topics.size IS 'Items in the topic.';
COMMENT ON COLUMN dashboard_topics.rank IS '1 for the topic''s most liked item.';
COMMENT ON COLUMN dashboard_topics.likes IS 'The item''s number of likes.';

COMMENT ON VIEW dashboard_users IS
    'The first 100 users by id who have a list, as examples. Personal data.';
COMMENT ON COLUMN dashboard_users.ratings IS 'Their number of ratings.';
COMMENT ON COLUMN dashboard_users.likes IS 'Their number of likes.';

COMMENT ON VIEW dashboard_user_likes IS
    'What each user likes. Large: filter by user_id. Personal data.';
COMMENT ON COLUMN dashboard_user_likes.rating IS 'Null for a row without one, such as a purchase.';
COMMENT ON COLUMN dashboard_user_likes.rated_at IS 'When it was rated.';

COMMENT ON VIEW dashboard_user_list IS
    'What each user is shown now. Large: filter by user_id. Personal data.';
COMMENT ON COLUMN dashboard_user_list.rank IS '1 for the first in the list.';
COMMENT ON COLUMN dashboard_user_list.reason IS 'As in recommendations.reason.';
COMMENT ON COLUMN dashboard_user_list.because_title IS 'The user''s like that contributed most.';
