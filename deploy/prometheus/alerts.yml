# Alert rules for a scrape job named lqrouter. docs/operations.md says what to do about each.
groups:
  - name: lqrouter
    rules:
      - alert: LqrouterDown
        expr: up{job="lqrouter"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} does not answer"

      - alert: LqrouterNotReady
        expr: lqrouter_ready == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} is not ready; /ready says why"

      - alert: LqrouterReplicationLag
        # Half of the default max_lag, at which user reads are refused.
        expr: (lqrouter_follow_lag_seconds or lqrouter_cluster_lag_seconds) > 30
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} is {{ $value | humanizeDuration }} behind PostgreSQL"

      - alert: LqrouterCopyBlocked
        expr: lqrouter_follow_copy_blocker == 1
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "The copy of {{ $labels.table }} on {{ $labels.instance }} waits for a {{ $labels.kind }} of PostgreSQL's process {{ $labels.pid }}"

      - alert: LqrouterTableHeld
        expr: lqrouter_follow_table_held_seconds > 600
        labels: { severity: warning }
        annotations:
          summary: "What reads {{ $labels.table }} on {{ $labels.instance }} has waited {{ $value | humanizeDuration }} for its copy"

      - alert: LqrouterTableRefused
        expr: lqrouter_follow_table_state{state="refused"} == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} cannot follow {{ $labels.table }}; /ready says why"

      - alert: LqrouterRouterLag
        expr: lqrouter_router_lag_seconds > 5
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "The router of {{ $labels.instance }} is {{ $value | humanizeDuration }} behind its commits"

      - alert: LqrouterSlowDelivery
        expr: histogram_quantile(0.99, rate(lqrouter_delivery_seconds_bucket[5m])) > 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The slowest 1% of writes on {{ $labels.instance }} take over a second to be sent"

      - alert: LqrouterSlowDisk
        expr: histogram_quantile(0.99, rate(lqrouter_fsync_seconds_bucket[5m])) > 0.25
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The slowest 1% of syncs on {{ $labels.instance }} take over 250 ms"

      - alert: LqrouterManyCandidates
        # A broadcast to many users has many candidates too, but then they yield notifications.
        expr: |
          rate(lqrouter_candidates_total[5m]) / (rate(lqrouter_changes_total[5m]) > 0) > 1000
            and rate(lqrouter_candidates_total[5m]) > 10 * rate(lqrouter_notifications_total[5m])
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Each change on {{ $labels.instance }} is tested against {{ $value | humanize }} live queries, mostly in vain"

      - alert: LqrouterParkedConnections
        expr: lqrouter_parked_connections > 10 and lqrouter_parked_connections > 0.05 * lqrouter_connections
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value }} connections of {{ $labels.instance }} cannot keep up"

      - alert: LqrouterSubscriptionsEnded
        expr: increase(lqrouter_endings_total{reason=~"LAGGED|TRUNCATED|TOO_COSTLY|FAILED"}[10m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has ended subscriptions with {{ $labels.reason }}"

      - alert: LqrouterEventsFull
        expr: lqrouter_events_bytes > 0.9 * lqrouter_events_max_bytes
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "The events of {{ $labels.instance }} are near events.max_size, which cuts their retention short"

      - alert: LqrouterRefusingConnections
        expr: increase(lqrouter_refused_connections_total[5m]) > 0
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} is at its limit of connections"

      - alert: LqrouterBusy
        expr: rate(lqrouter_busy_refusals_total[5m]) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} refuses new work, since its users together are at a limit"

      - alert: LqrouterFailedSignIns
        expr: rate(lqrouter_failed_sign_ins_total[5m]) > 0.4
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Sign-ins keep failing on {{ $labels.instance }}"
