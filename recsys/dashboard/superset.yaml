# The Superset dashboard: tabs hold rows, and a row holds charts whose widths add up to 12.
# Superset shows no chart's description, so each name must stand alone. A row may start with a
# `heading`, and with the `introduction` of that name in sections.py, which also explains `$likes`.
#
# Of a chart's keys, superset.py reads these; all others go to Superset as they are:
#   name, width, view   view: the name after `dashboard_`
#   values              label: column. Each point of a chart is one row of its view
#   only                names of `filters`

filters:
  live: {subject: is_live, operator: "==", comparator: true}
  main: {subject: is_main, operator: "==", comparator: true}
  enough: {subject: enough, operator: "==", comparator: true}
  latest: {subject: is_latest, operator: "==", comparator: true}
  first: {subject: rank, operator: "==", comparator: 1}
  excess: {subject: excess, operator: ">=", comparator: 0.001}
  lifted: {subject: lift_low, operator: IS NOT NULL}

# Columns' headings, where their names will not do.
labels:
  run_id: Run
  topic_id: Topic
  user_id: User
  user_share: Share of users
  detail: Evidence
  likes: $Likes
  ratings: $History
  rated_at: When
  hits: In what users see
  popular_hits: In the popular list
  ndcg: Our score
  ndcg_error: Standard error
  baseline: Best baseline
  baseline_ndcg: Its score
  recommended_share: Share of lists
  liked_share: Share of $likes
  new_items_recommended: In a list
  new_share: Share of lists
  new_user_share: Top 10s with one
  mean: Per user
  measured_at: Counted until
  active_users: Users with any

# What is shown in a column's place, or beside the view's own.
expressions:
  answers:
    answer: >-
      CASE tone WHEN 'good' THEN '✓ ' WHEN 'mixed' THEN '~ ' WHEN 'bad' THEN '✗ ' ELSE '' END
      || answer
  quality_by_activity:
    sized_activity: activity || ', ' || users || ' users'
  experiments:
    measure: variant || ', ' || metric

# With no user chosen, Postgres would sort everybody's likes. This makes it take a user at a time.
postgres_queries:
  user_likes: >-
    SELECT listed.user_id, liked.item_id, liked.title, liked.rating, liked.rated_at
    FROM {schema}.dashboard_user_list AS listed
    CROSS JOIN LATERAL (
    SELECT * FROM {schema}.dashboard_user_likes WHERE user_id = listed.user_id
    ORDER BY rated_at DESC NULLS LAST LIMIT 100
    ) AS liked
    WHERE listed.rank = 1

styles:
  number: &number
    viz_type: big_number_total
    header_font_size: 0.5
    subheader_font_size: 0.15
    y_axis_format: ",d"
  table: &table
    viz_type: table
    query_mode: raw
    allow_render_html: false # titles are text
    show_cell_bars: false
    table_timestamp_format: "%Y-%m-%d %H:%M"
    row_limit: 1000
  over_runs: &over_runs
    viz_type: echarts_timeseries_line
    x_axis: run_id
    xAxisForceCategorical: true
    x_axis_sort: run_id
    x_axis_sort_asc: true
    x_axis_title: Run
    x_axis_title_margin: 30
    markerEnabled: true
    markerSize: 5
    show_legend: true
    legendType: plain
    rich_tooltip: true
    showTooltipTotal: false
    y_axis_format: .0%
    row_limit: 50000
  bars: &bars
    viz_type: echarts_timeseries_bar
    only: [live]
    show_legend: true
    rich_tooltip: true
    showTooltipTotal: false
    x_axis_title_margin: 0
    y_axis_title_margin: 0
    y_axis_format: .0%
    row_limit: 1000
  ranked: &ranked
    <<: *bars
    orientation: horizontal
    x_axis_sort_asc: true
    show_legend: false
    show_value: true
  beside_likes: &beside_likes {Recommended: recommended_share, $Liked: liked_share}
  whole: &whole {d3NumberFormat: ",d"}
  share: &share {d3NumberFormat: .1%, d3SmallNumberFormat: .1%}
  change: &change {d3NumberFormat: +.1%, d3SmallNumberFormat: +.1%}
  score: &score {d3NumberFormat: .3f, d3SmallNumberFormat: .3f}

colours:
  What users see: "#2457c5"
  Model lfm alone: "#14907f"
  Model user2vec alone: "#8b57c9"
  Model lfm-sgd alone: "#c4547f"
  Model sequence alone: "#c4547f"
  "Baseline: popularity": "#d9822b"
  "Baseline: short-term trends": "#7b8494"
  "Baseline: long-term trends": "#b4bbc7"
  Popular list: "#d9822b"
  Recommended: "#2457c5"
  $Liked: "#b4bbc7"
  Catalogue covered: "#2457c5"
  Top 10 changed: "#14907f"
  Shared by two users: "#2457c5"
  Hold the commonest item: "#14907f"
  Time taken: "#2457c5"
  Share: "#2457c5"
  Score: "#2457c5"
  Rows: "#2457c5"
  At least: "#b4bbc7"
  Estimate: "#2457c5"
  At most: "#7b8494"

tabs:
  Overview:
    - height: 46
      charts:
        - <<: *table
          name: In short
          width: 12
          view: answers
          all_columns: [question, answer, detail]
          order_by_cols: ['["position", true]']
          column_config: {question: {columnWidth: 190}, answer: {columnWidth: 230}}
          conditional_formatting:
            - {column: answer, operator: begins with, targetValue: ✓, colorScheme: "#b7e4c7"}
            - {column: answer, operator: begins with, targetValue: "~", colorScheme: "#ffe3a3"}
            - {column: answer, operator: begins with, targetValue: ✗, colorScheme: "#ffb3ab"}
    - height: 18
      charts:
        - <<: *number
          name: Live run
          width: 4
          view: runs
          only: [live]
          values: {Run: run_id}
        - <<: *number
          name: Users with a list
          width: 4
          view: runs
          only: [live]
          values: {Users: users}
        - <<: *number
          name: Items that are in someone's list
          width: 4
          view: lists
          only: [live]
          values: {Coverage: coverage}
          y_axis_format: .1%

    - heading: Did it work?
      introduction: worked
      height: 46
      charts:
        - <<: *over_runs
          name: Later $likes that were in the top 10
          width: 6
          view: outcomes
          only: [enough]
          values: {What users see: hit_share, Popular list: popular_hit_share}
        - <<: *table
          name: Later $likes, counted
          width: 6
          view: outcomes
          all_columns: [run_id, users, likes, hits, popular_hits]
          column_config: {users: *whole, likes: *whole, hits: *whole, popular_hits: *whole}
          order_by_cols: ['["run_id", false]']

    - heading: Is it good?
      introduction: good
      height: 50
      charts:
        - <<: *over_runs
          name: Score over time, in the first test of the table below
          width: 7
          view: quality
          only: [main, enough]
          groupby: [series]
          values: {Score: ndcg}
          x_axis_sort: name
          y_axis_format: .2f
        - <<: *ranked
          name: Scores of the live run
          width: 5
          view: quality
          only: [live, main, enough]
          x_axis: series
          values: {Score: ndcg}
          x_axis_sort: Score
          y_axis_format: .3f
    - height: 36
      charts:
        - <<: *table
          name: Each test of what users see, against the best baseline
          width: 12
          view: comparisons
          all_columns: [run_id, test, users, ndcg, ndcg_error, baseline, baseline_ndcg, verdict]
          order_by_cols: ['["run_id", false]', '["is_main", false]', '["split", true]']
          column_config:
            users: {<<: *whole, customColumnName: Tested}
            ndcg: *score
            ndcg_error: *score
            baseline_ndcg: *score
          row_limit: 50000
    - height: 42
      charts:
        - <<: *bars
          name: Scores by the user's number of $history
          width: 12
          view: quality_by_activity
          only: [live, main, enough]
          x_axis: sized_activity
          groupby: [series]
          values: {Score: ndcg}
          x_axis_sort: name
          x_axis_sort_asc: true
          y_axis_format: .2f

    - heading: Is it personal?
      introduction: personal
      height: 50
      charts:
        - <<: *table
          name: Most recommended
          width: 6
          view: top_items
          all_columns: [rank, title, user_share, likes]
          order_by_cols: ['["rank", true]']
          column_config: {user_share: *share, likes: {<<: *whole, customColumnName: $Liked by}}
        - <<: *over_runs
          name: How alike top 10s are
          width: 6
          view: lists
          values: {Shared by two users: overlap, Hold the commonest item: commonest}

    - heading: What does it show people?
      introduction: shown
      height: 50
      charts:
        - <<: *bars
          name: Categories' shares of the lists, and of $likes
          width: 6
          view: categories
          x_axis: category
          values: *beside_likes
          x_axis_sort: $Liked
          x_axis_sort_asc: false
          xAxisLabelRotation: 45
          xAxisLabelInterval: "0"
        - <<: *table
          name: The most over-recommended categories
          width: 6
          view: categories
          only: [live, excess]
          all_columns: [category, recommended_share, liked_share, excess]
          order_by_cols: ['["excess", false]']
          column_config: {recommended_share: *share, liked_share: *share, excess: *change}
    - height: 46
      charts:
        - <<: *bars
          name: Well-known and little-known items
          width: 6
          view: popularity
          x_axis: label
          values: *beside_likes
          x_axis_sort: label
          x_axis_sort_asc: true
          show_value: true
        - <<: *ranked
          name: Why items are in the lists
          width: 6
          view: reasons
          x_axis: label
          values: {Share: recommended_share}
          x_axis_sort: Share
          y_axis_format: .1%
    - height: 42
      charts:
        - <<: *over_runs
          name: Coverage, and change since the run before
          width: 6
          view: lists
          values: {Catalogue covered: coverage, Top 10 changed: changed}
          y_axis_bounds: [0, 1]
        - <<: *table
          name: The reach of items that were added lately
          width: 6
          view: lists
          all_columns: [run_id, new_items, new_items_recommended, new_share, new_user_share]
          order_by_cols: ['["run_id", false]']
          column_config: {new_share: *share, new_user_share: *share}
    - height: 42
      charts:
        - <<: *table
          name: "Topics: items that the same people choose"
          width: 12
          view: topics
          only: [first]
          all_columns: [topic_id, label, title, size]
          column_config: {title: {customColumnName: Best known}, size: {customColumnName: Items}}
          order_by_cols: ['["topic_id", true]']

    - heading: Is it healthy?
      introduction: healthy
      height: 42
      charts:
        - <<: *table
          name: Runs
          width: 12
          view: runs
          all_columns: [run_id, status, started_at, seconds, ratings, error]
          order_by_cols: ['["run_id", false]']
          column_config: {seconds: {d3NumberFormat: ",.1f"}, ratings: *whole}
    - height: 52
      charts:
        - <<: *ranked
          name: What the live run learned from
          width: 6
          view: events
          x_axis: label
          values: {Rows: events}
          x_axis_sort: Rows
          y_axis_format: ",d"
        - <<: *ranked
          name: Seconds of each stage of the live run
          width: 6
          view: stages
          x_axis: stage
          values: {Time taken: seconds}
          x_axis_sort: Time taken
          y_axis_format: ",.2f"

  Experiments:
    - introduction: experiment
      height: 42
      charts:
        - <<: *bars
          name: Lift over the control, in the newest experiment
          width: 12
          view: experiments
          only: [latest, lifted]
          x_axis: measure
          values: {At least: lift_low, Estimate: lift, At most: lift_high}
          x_axis_sort: measure
          x_axis_sort_asc: true
          sort_series_type: sum
          sort_series_ascending: true
          show_value: true
          y_axis_format: +.1%
    - height: 56
      charts:
        - <<: *table
          name: The results of every experiment, the newest first
          width: 12
          view: experiments
          all_columns: [experiment, metric, variant, shows, users, active_users, mean, lift, verdict]
          order_by_cols: ['["started_at", false]', '["metric", false]', '["position", true]']
          column_config:
            users: *whole
            active_users: *whole
            mean: {d3NumberFormat: ",.2f", d3SmallNumberFormat: .3f}
            lift: *change
    - height: 30
      charts:
        - <<: *table
          name: When each experiment ran
          width: 12
          view: experiments
          query_mode: aggregate
          groupby: [experiment, status, started_at, measured_at]

  # The filter on user_id applies to the last tab. With no user chosen, the order and the limit let
  # the database stop after the first.
  One user:
    - introduction: user
      height: 90
      charts:
        - <<: *table
          name: What they $liked, the newest first
          width: 5
          view: user_likes
          all_columns: [user_id, title, rating, rated_at]
          order_by_cols: ['["user_id", true]', '["rated_at", false]']
          table_timestamp_format: "%Y-%m-%d"
          column_config: {user_id: &id {d3NumberFormat: d}}
          row_limit: 100
        - <<: *table
          name: What they are shown now
          width: 7
          view: user_list
          all_columns: [user_id, rank, title, why]
          order_by_cols: ['["user_id", true]', '["rank", true]']
          column_config: {user_id: *id}
          row_limit: 100
