# Prometheus alerting rules for Skerry. They expect the scrape job to be named "skerry".
groups:
  - name: skerry
    rules:
      - alert: SkerryDown
        expr: up{job="skerry"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer"

      - alert: SkerryNotTakingWrites
        expr: skerry_ready == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} takes no writes"

      - alert: SkerryDiskStalled
        expr: skerry_commit_pending_age_seconds > 5
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The disk of {{ $labels.instance }} has stopped answering"

      - alert: SkerryDeviceErrors
        expr: sum without (op) (increase(skerry_ebpf_block_errors_total[1h])) > 0
        labels: {severity: critical}
        annotations:
          summary: "The disk of {{ $labels.instance }} is failing requests"

      - alert: SkerryDataLost
        expr: skerry_damage_unaccepted_losses > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has lost data to damage; skerry doctor says what"

      - alert: SkerryDiskFillingUp
        expr: skerry_disk_until_full_seconds < 24 * 3600
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "The disk of {{ $labels.instance }} will be full in {{ $value | humanizeDuration }}"

      - alert: SkerryDiskAlmostFull
        expr: skerry_disk_free_bytes / skerry_disk_size_bytes < 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The disk of {{ $labels.instance }} has {{ $value | humanizePercentage }} free"

      - alert: SkerrySlowAcknowledgements
        expr: histogram_quantile(0.99, rate(skerry_produce_duration_seconds_bucket[5m])) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Acknowledgements on {{ $labels.instance }} take {{ $value | humanizeDuration }} at the 99th percentile"

      - alert: SkerryProduceErrors
        expr: sum without (api) (rate(skerry_request_errors_total{api="Produce"}[5m])) > 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps refusing producers with {{ $labels.error }}"

      - alert: SkerryMemoryOverLimit
        expr: skerry_memory_resident_bytes > 1.1 * skerry_memory_limit_bytes
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} uses more memory than memory_limit"

      - alert: SkerryGroupNearRetention
        expr: skerry_group_lag_retention_ratio > 0.75
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Group {{ $labels.group }} on {{ $labels.instance }} has used {{ $value | humanizePercentage }} of its retention"

      - alert: SkerryGroupLostRecords
        expr: max_over_time(skerry_group_lost_records[1h]) > 0
        labels: {severity: critical}
        annotations:
          summary: "Group {{ $labels.group }} on {{ $labels.instance }} lost {{ $value }} records before it read them"

      # Whatever else the doctor finds. The rules that are left out have alerts of their own above.
      - alert: SkerryDoctorFinding
        expr: skerry_findings{severity!="notice", rule!~"storage-failed|data-lost|device-errors|disk-filling|memory-over-limit|retention-loss"} > 0
        for: 5m
        annotations:
          summary: "`skerry doctor` on {{ $labels.instance }} finds {{ $labels.rule }}"
