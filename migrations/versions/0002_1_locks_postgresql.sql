-- All that readers use and this revision alters is locked at once, outer views first. Taken one by
-- one, a lock would soon be held by a reader who waits for another of ours. That can still happen
-- to a transaction of several queries, so the first attempts give way quickly.
DO $$
DECLARE
    usual text := current_setting('lock_timeout');
    name regclass;
BEGIN
    FOR attempt IN REVERSE 20..0 LOOP
        PERFORM set_config('lock_timeout', CASE attempt WHEN 0 THEN usual ELSE '20ms' END, true);
        BEGIN
            FOR name IN
                SELECT unnest(ARRAY[
                    'recommendations', 'model_recommendations', 'similar_items', 'similar_users',
                    'popular_items', 'popular_by_category', 'item_stats', 'item_topics', 'topics',
                    'item_vectors', 'user_vectors', 'likes', 'runs', 'dashboard_categories',
                    'dashboard_lists', 'dashboard_outcomes', 'dashboard_popularity',
                    'dashboard_quality', 'dashboard_quality_by_activity', 'dashboard_reasons',
                    'dashboard_runs', 'dashboard_stages', 'dashboard_top_items', 'dashboard_topics',
                    'dashboard_user_likes', 'dashboard_user_list', 'dashboard_users'
                ]::regclass[]) ORDER BY 1 DESC
            LOOP
                -- It changes nothing. LOCK would go on to the view's tables.
                EXECUTE format('ALTER VIEW %s RESET (check_option)', name);
            END LOOP;
            LOCK items, item_categories, hidden_items, recsys_state, run_items, run_records,
                 run_summaries;
            EXIT;
        EXCEPTION WHEN lock_not_available THEN
            IF attempt = 0 THEN RAISE; END IF;
        END;
        PERFORM pg_sleep(0.02);
    END LOOP;
    PERFORM set_config('lock_timeout', usual, true);
END $$;
