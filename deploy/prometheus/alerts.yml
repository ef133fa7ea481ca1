groups:
  - name: topicstream
    rules:
      - alert: TopicstreamNoWorker
        expr: absent(topicstream_ready == 1)
        for: 2m
        labels: {severity: page}
        annotations:
          summary: No worker is ready. Unprocessed events remain in Kafka.

      - alert: TopicstreamWorkerDown
        expr: up{job="topicstream"} == 0 or topicstream_ready == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is down or not ready. Check its /readyz response and its log."

      - alert: TopicstreamWorkerRestarting
        expr: changes(process_start_time_seconds{job="topicstream"}[15m]) >= 3
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.instance }} restarted at least 3 times in 15 minutes. Check the last log line of each run."

      - alert: TopicstreamStalled
        expr: sum(topicstream_lag_events) > 0 and sum(rate(topicstream_events_total[2m])) == 0
        for: 3m
        labels: {severity: page}
        annotations:
          summary: Consumer lag is above 0 and no events are being processed.

      - alert: TopicstreamFallingBehind
        expr: >
          sum(topicstream_lag_events) > 60 * sum(rate(topicstream_events_total[5m]))
          and deriv(sum(topicstream_lag_events)[10m:]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Consumer lag exceeds 60 s at the current throughput and is increasing. Add workers.

      - alert: TopicstreamPublishFailing
        expr: rate(topicstream_publish_retries_total[2m]) > 0
        for: 5m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.instance }} has been retrying failed produce requests to Kafka for 5 minutes."

      - alert: TopicstreamDeadLetters
        expr: >
          sum by (reason) (rate(topicstream_dead_letters_total[5m]))
          > 0.01 * scalar(sum(rate(topicstream_events_total[5m])))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Over 1% of events are dead letters with the reason {{ $labels.reason }}."

      - alert: TopicstreamTaxonomyRefused
        expr: sum(increase(topicstream_taxonomy_updates_total{outcome="rejected"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: A taxonomy update was rejected. The tenant's last valid version remains in use.
