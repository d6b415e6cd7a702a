# The Superset dashboard: tabs hold rows, and a row holds charts whose widths add up to 12.
#
# Of a chart's keys, superset.py reads these; all others go to Superset as they are:
#   name, about, width, view   view: the name after `dashboard_`
#   values                     label: column. Each point of a chart is one row of its view
#   only                       live: the live run. later: `nightly` or `random`. first: rank 1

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
  beside_likes: &beside_likes {Recommended: recommended_share, Liked: liked_share}

colours:
  blend: "#2457c5"
  lfm: "#14907f"
  user2vec: "#8b57c9"
  lfm-sgd: "#c4547f"
  popular: "#d9822b"
  trending: "#7b8494"
  trending-slow: "#b4bbc7"
  Our lists: "#2457c5"
  Popular list: "#d9822b"
  Recommended: "#2457c5"
  Liked: "#b4bbc7"
  Catalogue covered: "#2457c5"
  Top 10 changed: "#14907f"
  Time taken: "#2457c5"
  Share: "#2457c5"
  nDCG@10: "#2457c5"

tabs:
  Overview:
    - height: 18
      charts:
        - <<: *number
          name: Hours since the live run
          about: The time since the run that is being served ended.
          width: 3
          view: runs
          only: [live]
          values: {Hours: age_hours}
          y_axis_format: ",.1f"
        - <<: *number
          name: Live run
          about: The run that is being served.
          width: 3
          view: runs
          only: [live]
          values: {Run: run_id}
        - <<: *number
          name: Users with a list
          about: Users who had a rating when the live run was trained.
          width: 3
          view: runs
          only: [live]
          values: {Users: users}
        - <<: *number
          name: Catalogue covered
          about: The share of items that are in at least one list.
          width: 3
          view: lists
          only: [live]
          values: {Coverage: coverage}
          y_axis_format: .0%

    - heading: Did it work?
      height: 46
      charts:
        - <<: *over_runs
          name: Later likes that were in the top 10
          about: Counted by the next run. It shows prediction, not cause.
          width: 7
          view: outcomes
          values: {Our lists: hit_share, Popular list: popular_hit_share}
          y_axis_format: .1%
        - <<: *table
          name: Later likes, counted
          about: Likes dated after a run's newest rating, and those that each list held.
          width: 5
          view: outcomes
          all_columns: [run_id, users, likes, hits, popular_hits]
          column_config: {users: &whole {d3NumberFormat: ",d"}, likes: *whole}
          order_by_cols: ['["run_id", false]']

    - heading: Is it good?
      height: 46
      charts:
        - <<: *over_runs
          name: nDCG@10 over time
          about: Each model and baseline, on held-out likes. Higher is better.
          width: 7
          view: quality
          only: [later]
          groupby: [model]
          values: {nDCG@10: ndcg}
          x_axis_sort: name
          y_axis_format: .2f
        - <<: *ranked
          name: nDCG@10 of the live run
          about: popular, trending and trending-slow are baselines, the same for everyone.
          width: 5
          view: quality
          only: [live, later]
          x_axis: model
          values: {nDCG@10: ndcg}
          x_axis_sort: nDCG@10
          y_axis_format: .3f
    - height: 42
      charts:
        - <<: *bars
          name: nDCG@10 by the user's number of ratings
          about: The live run. A group with few users is noisy; the view has their number.
          width: 12
          view: quality_by_activity
          only: [live, later]
          x_axis: activity
          groupby: [model]
          values: {nDCG@10: ndcg}
          x_axis_sort: name
          x_axis_sort_asc: true
          y_axis_format: .2f

    - heading: What does it show people?
      height: 54
      charts:
        - <<: *table
          name: Most recommended
          about: The items that are in the most lists.
          width: 6
          view: top_items
          all_columns: [rank, title, user_share, likes]
          order_by_cols: ['["rank", true]']
          column_config: {user_share: {d3NumberFormat: .1%}}
        - <<: *bars
          name: Categories
          about: The share of list entries, and of likes, whose item is in the category.
          width: 6
          view: categories
          x_axis: category
          values: *beside_likes
          x_axis_sort: Liked
          x_axis_sort_asc: false
          xAxisLabelRotation: 45
          xAxisLabelInterval: "0"
    - height: 50
      charts:
        - <<: *bars
          name: Head and long tail
          about: "Head: the most rated 1% of items. Middle: the next 19%. Tail: the rest."
          width: 4
          view: popularity
          x_axis: band
          values: *beside_likes
          x_axis_sort: band
          x_axis_sort_asc: true
          show_value: true
        - <<: *ranked
          name: Reasons
          about: The share of list entries with each reason.
          width: 4
          view: reasons
          x_axis: reason
          values: {Share: recommended_share}
          x_axis_sort: Share
        - <<: *over_runs
          name: Coverage and change
          about: Items in any list, and top-10 entries that are new since the run before.
          width: 4
          view: lists
          values: {Catalogue covered: coverage, Top 10 changed: changed}
          y_axis_bounds: [0, 1]
    - height: 42
      charts:
        - <<: *table
          name: Topics
          about: Items that the same people like, each group named after its best known.
          width: 12
          view: topics
          only: [first]
          all_columns: [topic_id, label, size]
          order_by_cols: ['["topic_id", true]']

    - heading: Is it healthy?
      height: 52
      charts:
        - <<: *table
          name: Runs
          about: Every run of train, the newest first.
          width: 7
          view: runs
          all_columns: [run_id, status, started_at, seconds, ratings, error]
          order_by_cols: ['["run_id", false]']
          column_config: {seconds: {d3NumberFormat: ",.1f"}, ratings: *whole}
        - <<: *ranked
          name: Seconds of each stage
          about: Where the live run spent its time.
          width: 5
          view: stages
          x_axis: stage
          values: {Time taken: seconds}
          x_axis_sort: Time taken
          y_axis_format: ",.2f"

  # The filter on user_id applies to the last tab.
  One user:
    - height: 90
      charts:
        - <<: *table
          name: What they like
          about: The newest first.
          width: 5
          view: user_likes
          all_columns: [title, rating, rated_at]
          order_by_cols: ['["user_id", true]', '["rated_at", false]']
          table_timestamp_format: "%Y-%m-%d"
        - <<: *table
          name: What they are shown
          about: The list as the application sees it now.
          width: 7
          view: user_list
          all_columns: [rank, title, reason, because_title]
          order_by_cols: ['["user_id", true]', '["rank", true]']
