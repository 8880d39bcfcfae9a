# Prometheus alert rules for the output of `vrampool metrics`.
groups:
  - name: vrampool
    rules:
      - alert: VrampoolNearCap
        expr: vrampool_live_bytes / vrampool_cap_bytes > 0.95
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.program }} on {{ $labels.host }} is using over 95% of its GPU memory cap"

      - alert: VrampoolRefusals
        expr: increase(vrampool_refusals_total[10m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.program }} on {{ $labels.host }} keeps being refused GPU memory"

      - alert: VrampoolLeak
        # The troughs have risen by 16 MiB twice running, which a swing or one
        # step up does not do.
        expr: |
          min_over_time(vrampool_library_live_bytes[20m])
            - min_over_time(vrampool_library_live_bytes[20m] offset 20m) > 16 * 2^20
          and
          min_over_time(vrampool_library_live_bytes[20m] offset 20m)
            - min_over_time(vrampool_library_live_bytes[20m] offset 40m) > 16 * 2^20
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: "GPU memory of {{ $labels.library }} in {{ $labels.program }} on {{ $labels.host }} grows steadily"

      - alert: VrampoolFragmented
        expr: |
          vrampool_fragmentation_ratio > 0.7
          and vrampool_stranded_bytes > 64 * 2^20
          and vrampool_stranded_bytes > vrampool_cap_bytes / 20
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.program }} on {{ $labels.host }} has much GPU memory stranded"

      - alert: VrampoolWaitsForRoom
        # This is one long wait or many short ones, for over half of the time.
        expr: rate(vrampool_wake_wait_seconds_total[10m]) > 0.5
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.program }} on {{ $labels.host }} waits for room on its card; `vrampool top` shows who holds it"

      - alert: VrampoolSpilled
        expr: vrampool_spilled_bytes > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.program }} on {{ $labels.host }} runs slower, because some of its GPU memory has spilled to the host"

      - alert: VrampoolProcessKilled
        expr: vrampool_process_up == 0
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.program }} on {{ $labels.host }} was killed; `vrampool report` has its figures"

      - alert: VrampoolMetricsStale
        expr: time() - vrampool_scan_timestamp_seconds > 300
        labels: {severity: warning}
        annotations:
          summary: "`vrampool metrics` has not run on {{ $labels.instance }} for 5 minutes"
