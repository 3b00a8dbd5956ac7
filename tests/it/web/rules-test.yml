# For `promtool test rules`. Its clock starts at 0, and every series here is constant.
rule_files: [rules.yml]
evaluation_interval: 5m
tests:
  - interval: 5m
    input_series:
      - series: 'debwright_last_success_timestamp_seconds{project="scheduled"}'
        values: 0x1000
      - series: 'debwright_next_firing_timestamp_seconds{project="scheduled"}'
        values: 999999x1000
      - series: 'debwright_last_success_timestamp_seconds{project="manual"}'
        values: 0x1000
      - series: debwright_outbox_oldest_waiting_timestamp_seconds
        values: 0x1000
      - series: debwright_promotion_failing
        values: 0x500 1x500
      - series: debwright_repository_dated_in_future
        values: 0x500 1x500
      # 32 days.
      - series: debwright_signing_key_expiry_timestamp_seconds
        values: 2764800x1000
    promql_expr_test:
      - expr: ALERTS
        eval_time: 30m
        exp_samples: []
      - expr: count by (alertname, project) (ALERTS{alertstate="firing"})
        eval_time: 3d
        exp_samples:
          - { labels: '{alertname="DebwrightNoSuccess", project="scheduled"}', value: 1 }
          - { labels: '{alertname="DebwrightOutboxStuck"}', value: 1 }
          - { labels: '{alertname="DebwrightPromotionFailing"}', value: 1 }
          - { labels: '{alertname="DebwrightKeyExpiring"}', value: 1 }
          - { labels: '{alertname="DebwrightRepositoryDatedInFuture"}', value: 1 }
