# For `promtool test rules`: each alert fires for the instance `sick`, and not for `well`.
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - { series: 'up{job="lqrouter",instance="sick"}', values: 0+0x30 }
      - { series: 'up{job="lqrouter",instance="well"}', values: 1+0x30 }
    alert_rule_test:
      - alertname: LqrouterDown
        eval_time: 25m
        exp_alerts:
          - exp_labels: { instance: sick, severity: critical, job: lqrouter }
            exp_annotations: { summary: "sick does not answer" }

  - interval: 1m
    input_series:
      - { series: 'lqrouter_ready{instance="sick"}', values: 0+0x30 }
      - { series: 'lqrouter_ready{instance="well"}', values: 1+0x30 }
    alert_rule_test:
      - alertname: LqrouterNotReady
        eval_time: 25m
        exp_alerts:
          - exp_labels: { instance: sick, severity: critical }
            exp_annotations: { summary: "sick is not ready; /ready says why" }

  - interval: 1m
    input_series:
      - { series: 'lqrouter_follow_lag_seconds{instance="sick"}', values: 45+0x30 }
      - { series: 'lqrouter_follow_lag_seconds{instance="well"}', values: 1+0x30 }
    alert_rule_test:
      - alertname: LqrouterReplicationLag
        eval_time: 25m
        exp_alerts:
          - exp_labels: { instance: sick, severity: critical }
            exp_annotations: { summary: "sick is 45s behind PostgreSQL" }

  - interval: 1m
    input_series:
      - { series: 'lqrouter_router_lag_seconds{instance="sick"}', values: 9+0x30 }
      - { series: 'lqrouter_router_lag_seconds{instance="well"}', values: 0+0x30 }
    alert_rule_test:
      - alertname: LqrouterRouterLag
        eval_time: 25m
        exp_alerts:
          - exp_labels: { instance: sick, severity: critical }
            exp_annotations: { summary: "The router of sick is 9s behind its commits" }

  - interval: 1m
    input_series:
      - { series: 'lqrouter_delivery_seconds_bucket{le="0.1",instance="sick"}', values: 0+90x30 }
      - { series: 'lqrouter_delivery_seconds_bucket{le="3.2",instance="sick"}', values: 0+100x30 }
      - { series: 'lqrouter_delivery_seconds_bucket{le="+Inf",instance="sick"}', values: 0+100x30 }
      - { series: 'lqrouter_delivery_seconds_bucket{le="0.1",instance="well"}', values: 0+100x30 }
      - { series: 'lqrouter_delivery_seconds_bucket{le="3.2",instance="well"}', values: 0+100x30 }
      - { series: 'lqrouter_delivery_seconds_bucket{le="+Inf",instance="well"}', values: 0+100x30 }
    alert_rule_test:
      - alertname: LqrouterSlowDelivery
        eval_time: 25m
        exp_alerts:
          - exp_labels: { instance: sick, severity: warning }
            exp_annotations: { summary: "The slowest 1% of writes on sick take over a second to be sent" }

  - interval: 1m
    input_series:
      - { series: 'lqrouter_fsync_seconds_bucket{le="0.1",instance="sick"}', values: 0+90x30 }
      - { series: 'lqrouter_fsync_seconds_bucket{le="0.8",instance="sick"}', values: 0+100x30 }
      - { series: 'lqrouter_fsync_seconds_bucket{le="+Inf",instance="sick"}', values: 0+100x30 }
      - { series: 'lqrouter_fsync_seconds_bucket{le="0.1",instance="well"}', values: 0+100x30 }
      - { series: 'lqrouter_fsync_seconds_bucket{le="0.8",instance="well"}', values: 0+100x30 }
      - { series: 'lqrouter_fsync_seconds_bucket{le="+Inf",instance="well"}', values: 0+100x30 }
    alert_rule_test:
      - alertname: LqrouterSlowDisk
        eval_time: 25m
        exp_alerts:
          - exp_labels: { instance: sick, severity: warning }
            exp_annotations: { summary: "The slowest 1% of syncs on sick take over 250 ms" }

  - interval: 1m
    input_series:
      - { series: 'lqrouter_changes_total{instance="sick"}', values: 0+60x30 }
      - { series: 'lqrouter_candidates_total{instance="sick"}', values: 0+120000x30 }
      - { series: 'lqrouter_notifications_total{instance="sick"}', values: 0+60x30 }
      - { series: 'lqrouter_changes_total{instance="well"}', values: 0+60x30 }
      - { series: 'lqrouter_candidates_total{instance="well"}', values: 0+120000x30 }
      - { series: 'lqrouter_notifications_total{instance="well"}', values: 0+120000x30 }
    alert_rule_test:
      - alertname: LqrouterManyCandidates
        eval_time: 25m
        exp_alerts:
          - exp_labels: { instance: sick, severity: warning }
            exp_annotations: { summary: "Each change on sick is tested against 2k live queries, mostly in vain" }

  - interval: 1m
    input_series:
      - { series: 'lqrouter_parked_connections{instance="sick"}', values: 20+0x30 }
      - { series: 'lqrouter_connections{instance="sick"}', values: 100+0x30 }
      - { series: 'lqrouter_parked_connections{instance="well"}', values: 20+0x30 }
      - { series: 'lqrouter_connections{instance="well"}', values: 10000+0x30 }
    alert_rule_test:
      - alertname: LqrouterParkedConnections
        eval_time: 25m
        exp_alerts:
          - exp_labels: { instance: sick, severity: warning }
            exp_annotations: { summary: "20 connections of sick cannot keep up" }

  - interval: 1m
    input_series:
      - { series: 'lqrouter_endings_total{reason="FAILED",instance="sick"}', values: 0+1x30 }
      - { series: 'lqrouter_endings_total{reason="EXPIRED",instance="sick"}', values: 0+1x30 }
      - { series: 'lqrouter_endings_total{reason="FAILED",instance="well"}', values: 3+0x30 }
      - { series: 'lqrouter_endings_total{reason="EXPIRED",instance="well"}', values: 0+1x30 }
    alert_rule_test:
      - alertname: LqrouterSubscriptionsEnded
        eval_time: 25m
        exp_alerts:
          - exp_labels: { instance: sick, severity: warning, reason: FAILED }
            exp_annotations: { summary: "sick has ended subscriptions with FAILED" }

  - interval: 1m
    input_series:
      - { series: 'lqrouter_events_bytes{instance="sick"}', values: 99+0x30 }
      - { series: 'lqrouter_events_max_bytes{instance="sick"}', values: 100+0x30 }
      - { series: 'lqrouter_events_bytes{instance="well"}', values: 50+0x30 }
      - { series: 'lqrouter_events_max_bytes{instance="well"}', values: 100+0x30 }
    alert_rule_test:
      - alertname: LqrouterEventsFull
        eval_time: 25m
        exp_alerts:
          - exp_labels: { instance: sick, severity: warning }
            exp_annotations: { summary: "The events of sick are near events.max_size, which cuts their retention short" }

  - interval: 1m
    input_series:
      - { series: 'lqrouter_refused_connections_total{instance="sick"}', values: 0+1x30 }
      - { series: 'lqrouter_refused_connections_total{instance="well"}', values: 3+0x30 }
    alert_rule_test:
      - alertname: LqrouterRefusingConnections
        eval_time: 25m
        exp_alerts:
          - exp_labels: { instance: sick, severity: critical }
            exp_annotations: { summary: "sick is at its limit of connections" }

  - interval: 1m
    input_series:
      - { series: 'lqrouter_busy_refusals_total{instance="sick"}', values: 0+1x30 }
      - { series: 'lqrouter_busy_refusals_total{instance="well"}', values: 3+0x30 }
      - { series: 'lqrouter_failed_sign_ins_total{instance="sick"}', values: 0+30x30 }
      - { series: 'lqrouter_failed_sign_ins_total{instance="well"}', values: 0+2x30 }
    alert_rule_test:
      - alertname: LqrouterBusy
        eval_time: 25m
        exp_alerts:
          - exp_labels: { instance: sick, severity: warning }
            exp_annotations: { summary: "sick refuses new work, since its users together are at a limit" }
      - alertname: LqrouterFailedSignIns
        eval_time: 25m
        exp_alerts:
          - exp_labels: { instance: sick, severity: warning }
            exp_annotations: { summary: "Sign-ins keep failing on sick" }

  - interval: 1m
    input_series:
      - { series: 'lqrouter_follow_copy_blocker{instance="sick",table="public.t",kind="lock",pid="7",xid="9"}', values: 1+0x30 }
      - { series: 'lqrouter_follow_copy_blocker{instance="well",table="public.t"}', values: 0+0x30 }
    alert_rule_test:
      - alertname: LqrouterCopyBlocked
        eval_time: 25m
        exp_alerts:
          - exp_labels: { instance: sick, severity: critical, table: public.t, kind: lock, pid: "7", xid: "9" }
            exp_annotations: { summary: "The copy of public.t on sick waits for a lock of PostgreSQL's process 7" }

  - interval: 1m
    input_series:
      - { series: 'lqrouter_follow_table_held_seconds{instance="sick",table="public.t"}', values: 0+60x30 }
      - { series: 'lqrouter_follow_table_held_seconds{instance="well",table="public.t"}', values: 0+0x30 }
    alert_rule_test:
      - alertname: LqrouterTableHeld
        eval_time: 25m
        exp_alerts:
          - exp_labels: { instance: sick, severity: warning, table: public.t }
            exp_annotations: { summary: "What reads public.t on sick has waited 25m 0s for its copy" }

  - interval: 1m
    input_series:
      - { series: 'lqrouter_follow_table_state{instance="sick",table="public.t",state="refused"}', values: 1+0x30 }
      - { series: 'lqrouter_follow_table_state{instance="well",table="public.t",state="streaming"}', values: 1+0x30 }
    alert_rule_test:
      - alertname: LqrouterTableRefused
        eval_time: 25m
        exp_alerts:
          - exp_labels: { instance: sick, severity: warning, table: public.t, state: refused }
            exp_annotations: { summary: "sick cannot follow public.t; /ready says why" }
