# promtool test rules deploy/prometheus/alerts_test.yml
rule_files: [alerts.yml]

tests:
  - name: healthy worker with few dead letters and decreasing lag fires no alert
    interval: 1m
    input_series:
      - {series: 'up{job="topicstream"}', values: 1x30}
      - {series: 'process_start_time_seconds{job="topicstream"}', values: 5x30}
      - {series: topicstream_ready, values: 1x30}
      - {series: topicstream_lag_events, values: 500000-1000x30}
      - {series: topicstream_events_total, values: 0+6000x30}
      - {series: 'topicstream_dead_letters_total{reason="empty_text"}', values: 0+6x30}
      - {series: topicstream_publish_retries_total, values: 0x10 3x20}
      - {series: 'topicstream_taxonomy_updates_total{outcome="accepted"}', values: 0+1x30}
    promql_expr_test:
      - {expr: &firing 'count by (alertname) (ALERTS{alertstate="firing"})', eval_time: 25m, exp_samples: []}

  - name: absent worker fires TopicstreamNoWorker
    interval: 1m
    promql_expr_test:
      - expr: *firing
        eval_time: 25m
        exp_samples: [{labels: '{alertname="TopicstreamNoWorker"}', value: 1}]

  - name: worker that cannot publish fires the readiness, stall and publish alerts
    interval: 1m
    input_series:
      - {series: topicstream_ready, values: 0x30}
      - {series: topicstream_lag_events, values: 100x30}
      - {series: topicstream_events_total, values: 7x30}
      - {series: topicstream_publish_retries_total, values: 0+100x30}
    promql_expr_test:
      - expr: *firing
        eval_time: 25m
        exp_samples:
          - {labels: '{alertname="TopicstreamNoWorker"}', value: 1}
          - {labels: '{alertname="TopicstreamWorkerDown"}', value: 1}
          - {labels: '{alertname="TopicstreamStalled"}', value: 1}
          - {labels: '{alertname="TopicstreamPublishFailing"}', value: 1}

  - name: restarting, overloaded worker with invalid input fires the restart, lag, dead letter and taxonomy alerts
    interval: 1m
    input_series:
      - {series: 'process_start_time_seconds{job="topicstream"}', values: 0+60x30}
      - {series: topicstream_ready, values: 1x30}
      - {series: topicstream_lag_events, values: 10000+1000x30}
      - {series: topicstream_events_total, values: 0+6000x30}
      - {series: 'topicstream_dead_letters_total{reason="unknown_tenant"}', values: 0+600x30}
      - {series: 'topicstream_taxonomy_updates_total{outcome="rejected"}', values: 0x20 1x10}
    promql_expr_test:
      - expr: *firing
        eval_time: 25m
        exp_samples:
          - {labels: '{alertname="TopicstreamWorkerRestarting"}', value: 1}
          - {labels: '{alertname="TopicstreamFallingBehind"}', value: 1}
          - {labels: '{alertname="TopicstreamDeadLetters"}', value: 1}
          - {labels: '{alertname="TopicstreamTaxonomyRefused"}', value: 1}
