# Run by `promtool test rules`.
rule_files: [alerts.yml]
tests:
  - name: a healthy broker raises nothing
    interval: 1m
    input_series:
      - {series: 'up{job="skerry", instance="a"}', values: 1x60}
      - {series: 'skerry_ready{instance="a"}', values: 1x60}
      - {series: 'skerry_commit_pending_age_seconds{instance="a"}', values: 0.002x60}
      - {series: 'skerry_ebpf_block_errors_total{instance="a", op="write"}', values: 0x60}
      - {series: 'skerry_disk_free_bytes{instance="a"}', values: 50x60}
      - {series: 'skerry_disk_size_bytes{instance="a"}', values: 100x60}
      - {series: 'skerry_disk_until_full_seconds{instance="a"}', values: 900000x60}
      - {series: 'skerry_produce_duration_seconds_bucket{instance="a", le="0.001024"}', values: 0+100x60}
      - {series: 'skerry_produce_duration_seconds_bucket{instance="a", le="+Inf"}', values: 0+100x60}
      - {series: 'skerry_request_errors_total{instance="a", api="JoinGroup", error="MEMBER_ID_REQUIRED"}', values: 0+60x60}
      - {series: 'skerry_memory_resident_bytes{instance="a"}', values: 120x60}
      - {series: 'skerry_memory_limit_bytes{instance="a"}', values: 128x60}
      - {series: 'skerry_group_lag_retention_ratio{instance="a", group="g"}', values: 0.2x60}
      - {series: 'skerry_group_lost_records{instance="a", group="g"}', values: 0x60}
      - {series: 'skerry_findings{instance="a", rule="hot-partition", severity="notice"}', values: 1x60}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 1h, exp_samples: []}

  - name: each trouble raises its alert
    interval: 1m
    input_series:
      - {series: 'up{job="skerry", instance="b"}', values: 0x60}
      - {series: 'skerry_ready{instance="a"}', values: 0x60}
      - {series: 'skerry_commit_pending_age_seconds{instance="a"}', values: 0+60x60}
      - {series: 'skerry_ebpf_block_errors_total{instance="a", op="write"}', values: 0x30 1x30}
      - {series: 'skerry_disk_free_bytes{instance="a"}', values: 2x60}
      - {series: 'skerry_disk_size_bytes{instance="a"}', values: 100x60}
      - {series: 'skerry_disk_until_full_seconds{instance="a"}', values: 7200x60}
      - {series: 'skerry_produce_duration_seconds_bucket{instance="a", le="0.524288"}', values: 0x60}
      - {series: 'skerry_produce_duration_seconds_bucket{instance="a", le="1.048576"}', values: 0+100x60}
      - {series: 'skerry_produce_duration_seconds_bucket{instance="a", le="+Inf"}', values: 0+100x60}
      - {series: 'skerry_request_errors_total{instance="a", api="Produce", error="KAFKA_STORAGE_ERROR"}', values: 0+60x60}
      - {series: 'skerry_memory_resident_bytes{instance="a"}', values: 200x60}
      - {series: 'skerry_memory_limit_bytes{instance="a"}', values: 128x60}
      - {series: 'skerry_group_lag_retention_ratio{instance="a", group="g"}', values: 0.8x60}
      - {series: 'skerry_group_lost_records{instance="a", group="g"}', values: 0x30 7 0x29}
      - {series: 'skerry_findings{instance="a", rule="noisy-neighbour", severity="warning"}', values: 1x60}
      - {series: 'skerry_findings{instance="a", rule="retention-loss", severity="warning"}', values: 1x60}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 1h
        exp_samples:
          - {labels: '{alertname="SkerryDown"}', value: 1}
          - {labels: '{alertname="SkerryNotTakingWrites"}', value: 1}
          - {labels: '{alertname="SkerryDiskStalled"}', value: 1}
          - {labels: '{alertname="SkerryDeviceErrors"}', value: 1}
          - {labels: '{alertname="SkerryDiskFillingUp"}', value: 1}
          - {labels: '{alertname="SkerryDiskAlmostFull"}', value: 1}
          - {labels: '{alertname="SkerrySlowAcknowledgements"}', value: 1}
          - {labels: '{alertname="SkerryProduceErrors"}', value: 1}
          - {labels: '{alertname="SkerryMemoryOverLimit"}', value: 1}
          - {labels: '{alertname="SkerryGroupNearRetention"}', value: 1}
          - {labels: '{alertname="SkerryGroupLostRecords"}', value: 1}
          - {labels: '{alertname="SkerryDoctorFinding"}', value: 1}
