# promtool test rules alerts_test.yaml. Each alert is seen quiet first, and then firing. Samples are a minute apart.
rule_files: [alerts.yaml]
evaluation_interval: 1m
tests:
  - name: "OutboxdDown: one publisher going is fine; the last one is not"
    interval: 1m
    input_series:
      - series: outboxd_build_info{job="shop", instance="a"}
        values: 1x2 stale
      - series: outboxd_build_info{job="shop", instance="b"}
        values: 1x10 stale
    alert_rule_test:
      - {alertname: OutboxdDown, eval_time: 10m, exp_alerts: []}
      - alertname: OutboxdDown
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical, job: shop}
            exp_annotations:
              summary: "No publisher of shop can be scraped"
              description: "Events may be piling up in the database. Run `outboxd status`."

  - name: "OutboxdConnectionDown: a short outage passes"
    interval: 1m
    input_series:
      - series: outboxd_connection_up{job="shop", instance="a", server="nats"}
        values: 1 0 0 1 1 0x5
      - series: outboxd_connection_up{job="shop", instance="a", server="database"}
        values: 1x10
    alert_rule_test:
      - {alertname: OutboxdConnectionDown, eval_time: 2m, exp_alerts: []}
      - alertname: OutboxdConnectionDown
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: warning, job: shop, instance: a, server: nats}
            exp_annotations:
              summary: "a cannot use its nats server"
              description: "It keeps trying. Its log names the cause, and so does `outboxd doctor`."

  - name: "OutboxdLanesUnserved: a standby is fine; nobody holding a lane is not"
    interval: 1m
    input_series:
      - series: outboxd_lanes_held{job="shop", instance="a"}
        values: 16x5 0x5
      - series: outboxd_lanes_held{job="shop", instance="b"}
        values: 0x11
    alert_rule_test:
      - {alertname: OutboxdLanesUnserved, eval_time: 5m, exp_alerts: []}
      - alertname: OutboxdLanesUnserved
        eval_time: 9m
        exp_alerts:
          - exp_labels: {severity: critical, job: shop}
            exp_annotations:
              summary: "Lanes of shop have no publisher"
              description: "Their events are not being sent. Run `outboxd doctor`."

  - name: "OutboxdLanesUnserved: some lanes stay free"
    interval: 1m
    input_series:
      - series: outboxd_lanes_held{job="shop", instance="a"}
        values: 8x10
      - series: outboxd_lanes_free{job="shop", instance="a"}
        values: 0 8 0 0 8x6
    alert_rule_test:
      - {alertname: OutboxdLanesUnserved, eval_time: 3m, exp_alerts: []}
      - alertname: OutboxdLanesUnserved
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: critical, job: shop}
            exp_annotations:
              summary: "Lanes of shop have no publisher"
              description: "Their events are not being sent. Run `outboxd doctor`."

  - name: "OutboxdBacklogOld: two publishers raise one alert"
    interval: 1m
    input_series:
      - series: outboxd_oldest_pending_age_seconds{job="shop", instance="a"}
        values: 0+60x10
      - series: outboxd_oldest_pending_age_seconds{job="shop", instance="b"}
        values: 0+60x10
    alert_rule_test:
      - {alertname: OutboxdBacklogOld, eval_time: 7m, exp_alerts: []}
      - alertname: OutboxdBacklogOld
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, job: shop}
            exp_annotations:
              summary: "An event of shop has waited 10m 0s"
              description: "`outboxd status` shows what it waits for."

  - name: "OutboxdEventsParked: the count is not summed over publishers"
    interval: 1m
    input_series:
      - series: outboxd_parked_events{job="shop", instance="a"}
        values: 0x3 2x5
      - series: outboxd_parked_events{job="shop", instance="b"}
        values: 0x3 2x5
    alert_rule_test:
      - {alertname: OutboxdEventsParked, eval_time: 3m, exp_alerts: []}
      - alertname: OutboxdEventsParked
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, job: shop}
            exp_annotations:
              summary: "The broker refused 2 events of shop"
              description: "Their aggregates wait for `outboxd retry` or `outboxd skip`."

  - name: "OutboxdAggregatesWaiting: only when it lasts"
    interval: 1m
    input_series:
      - series: outboxd_waiting_aggregates{job="shop", instance="a"}
        values: 3x3 0 3x10
    alert_rule_test:
      - {alertname: OutboxdAggregatesWaiting, eval_time: 8m, exp_alerts: []}
      - alertname: OutboxdAggregatesWaiting
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, job: shop}
            exp_annotations:
              summary: "3 aggregates of shop keep failing"
              description: "They are retried for ever. `outboxd status` gives the reasons."

  - name: "OutboxdDeliverySlow: a tenth of the events become slow"
    interval: 1m
    input_series:
      - series: outboxd_delivery_delay_seconds_bucket{job="shop", instance="a", le="10"}
        values: 0+100x20 2090+90x30
      - series: outboxd_delivery_delay_seconds_bucket{job="shop", instance="a", le="60"}
        values: 0+100x51
      - series: outboxd_delivery_delay_seconds_bucket{job="shop", instance="a", le="+Inf"}
        values: 0+100x51
    alert_rule_test:
      - {alertname: OutboxdDeliverySlow, eval_time: 20m, exp_alerts: []}
      - alertname: OutboxdDeliverySlow
        eval_time: 45m
        exp_alerts:
          - exp_labels: {severity: warning, job: shop}
            exp_annotations:
              summary: "One event in a hundred of shop takes over 10 s to reach the stream"
              description: "Look for an old snapshot with `outboxd doctor`, and for long transactions that emit."

  - name: "OutboxdErrors: one burst passes, and refusals have their own alert"
    interval: 1m
    input_series:
      - series: outboxd_errors_total{job="shop", instance="a", kind="chore"}
        values: 0 5x20 6+1x25
      - series: outboxd_errors_total{job="shop", instance="a", kind="refused"}
        values: 0+1x50
    alert_rule_test:
      - {alertname: OutboxdErrors, eval_time: 20m, exp_alerts: []}
      - alertname: OutboxdErrors
        eval_time: 45m
        exp_alerts:
          - exp_labels: {severity: warning, job: shop, kind: chore}
            exp_annotations:
              summary: "Publishers of shop keep having chore errors"
              description: "Their logs name the cause."

  - name: "OutboxdStreamDown: a halted stream has its own alert"
    interval: 1m
    input_series:
      - series: outboxd_streams_down{job="shop", instance="a"}
        values: 1x12
      - series: outboxd_streams_halted{job="shop", instance="a"}
        values: 1x5 0x6
    alert_rule_test:
      - {alertname: OutboxdStreamDown, eval_time: 5m, exp_alerts: []}
      - alertname: OutboxdStreamDown
        eval_time: 9m
        exp_alerts:
          - exp_labels: {severity: critical, job: shop}
            exp_annotations:
              summary: "A stream of shop cannot be sent to"
              description: "`outboxd status` shows the stream's last error."

  - name: "OutboxdDatabaseInDoubt: at once"
    interval: 1m
    input_series:
      - series: outboxd_in_doubt{job="shop", instance="a"}
        values: 0x3 1
    alert_rule_test:
      - {alertname: OutboxdDatabaseInDoubt, eval_time: 3m, exp_alerts: []}
      - alertname: OutboxdDatabaseInDoubt
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: critical, job: shop}
            exp_annotations:
              summary: "The database of shop may be a copy, so nothing is sent"
              description: "Run `outboxd confirm moved` if it replaces the original, else `outboxd confirm copy`."

  - name: "OutboxdStreamHalted: at once"
    interval: 1m
    input_series:
      - series: outboxd_streams_halted{job="shop", instance="a"}
        values: 0x3 1
    alert_rule_test:
      - {alertname: OutboxdStreamHalted, eval_time: 3m, exp_alerts: []}
      - alertname: OutboxdStreamHalted
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: critical, job: shop}
            exp_annotations:
              summary: "A stream of shop lost data and is halted"
              description: "Nothing is sent to it until `outboxd verify --repair` or `outboxd verify --accept-loss`."

  - name: "OutboxdStreamLostData: an old loss is quiet; one that a new process found is not"
    interval: 1m
    input_series:
      - series: outboxd_stream_recorded_losses{job="shop", instance="a", stream="OUTBOX"}
        values: 1x5 stale
      - series: outboxd_stream_recorded_losses{job="shop", instance="b", stream="OUTBOX"}
        values: _x8 2x5
    alert_rule_test:
      - {alertname: OutboxdStreamLostData, eval_time: 5m, exp_alerts: []}
      - alertname: OutboxdStreamLostData
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, job: shop, stream: OUTBOX}
            exp_annotations:
              summary: "Stream OUTBOX lost messages that it had acknowledged"
              description: "Publishers resend them. Find out why the broker lost them, and run `outboxd verify`."

  - name: "OutboxdNewEpoch: across a restart"
    interval: 1m
    input_series:
      - series: outboxd_epoch{job="shop", instance="a"}
        values: 2x5 stale
      - series: outboxd_epoch{job="shop", instance="b"}
        values: _x8 3x5
    alert_rule_test:
      - {alertname: OutboxdNewEpoch, eval_time: 5m, exp_alerts: []}
      - alertname: OutboxdNewEpoch
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, job: shop}
            exp_annotations:
              summary: "The database of shop went back in time"
              description: "Consumers have seen events that it no longer knows. This is now epoch 3."

  - name: "OutboxdStatusStale: a standby reads no figures, and need not"
    interval: 1m
    input_series:
      - series: outboxd_lanes_held{job="shop", instance="a"}
        values: 16x20
      - series: outboxd_status_age_seconds{job="shop", instance="a"}
        values: 3x9 60+60x10
      - series: outboxd_lanes_held{job="shop", instance="b"}
        values: 0x20
    alert_rule_test:
      - {alertname: OutboxdStatusStale, eval_time: 9m, exp_alerts: []}
      - alertname: OutboxdStatusStale
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: warning, job: shop, instance: a}
            exp_annotations:
              summary: "a cannot read the outbox's figures"
              description: "The alerts on backlog, parked events, verify and retention are blind. See its log."

  - name: "OutboxdVerifyFailed: at once"
    interval: 1m
    input_series:
      - series: outboxd_verify_ok{job="shop", instance="a"}
        values: 1x3 0
    alert_rule_test:
      - {alertname: OutboxdVerifyFailed, eval_time: 3m, exp_alerts: []}
      - alertname: OutboxdVerifyFailed
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: critical, job: shop}
            exp_annotations:
              summary: "The last verify of shop found a difference between outbox and stream"
              description: "Run `outboxd verify` to see the findings."

  - name: "OutboxdVerifyOverdue: after two days"
    interval: 1m
    input_series:
      - series: outboxd_verify_age_seconds{job="shop", instance="a"}
        values: 86400x3 259200
    alert_rule_test:
      - {alertname: OutboxdVerifyOverdue, eval_time: 3m, exp_alerts: []}
      - alertname: OutboxdVerifyOverdue
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: info, job: shop}
            exp_annotations:
              summary: "The last verify of shop was 3d 0h 0m 0s ago"
              description: "Check the job that runs `outboxd verify`."

  - name: "OutboxdErasureIncomplete: not while one is running"
    interval: 1m
    input_series:
      - series: outboxd_erasure_unfinished{job="shop", instance="a"}
        values: 1x10 0x100
      - series: outboxd_erasure_redacted_copies{job="shop", instance="a"}
        values: 0x20 2x90
    alert_rule_test:
      - {alertname: OutboxdErasureIncomplete, eval_time: 70m, exp_alerts: []}
      - alertname: OutboxdErasureIncomplete
        eval_time: 90m
        exp_alerts:
          - exp_labels: {severity: warning, job: shop}
            exp_annotations:
              summary: "Erased content of shop may still be in a stream"
              description: "`outboxd doctor` gives the remedy."

  - name: "OutboxdReconcileFailed: per table"
    interval: 1m
    input_series:
      - series: outboxd_reconcile_ok{job="shop", instance="a", table="public.account", target="copy"}
        values: 1x3 0
      - series: outboxd_reconcile_ok{job="shop", instance="a", table="public.bank", target="copy"}
        values: 1x4
    alert_rule_test:
      - {alertname: OutboxdReconcileFailed, eval_time: 3m, exp_alerts: []}
      - alertname: OutboxdReconcileFailed
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: warning, job: shop, table: public.account, target: copy}
            exp_annotations:
              summary: "The copy of public.account at copy differs from its source"
              description: "Run `outboxd reconcile` to see the rows, and with --repair to mend them."

  - name: "OutboxdTrackingBroken: only when it lasts"
    interval: 1m
    input_series:
      - series: outboxd_tracking_problems{job="shop", instance="a"}
        values: 1 1 0 1x10
    alert_rule_test:
      - {alertname: OutboxdTrackingBroken, eval_time: 6m, exp_alerts: []}
      - alertname: OutboxdTrackingBroken
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, job: shop}
            exp_annotations:
              summary: "Changes of a tracked table of shop may not become events"
              description: "`outboxd doctor` names the table and the remedy."

  - name: "OutboxdConsumerBehind: after a day, or at half of a short cap"
    interval: 1m
    input_series:
      - series: outboxd_consumer_lag_seconds{job="shop", instance="a", stream="OUTBOX", consumer="billing"}
        values: 7200x10 172800x10
      - series: outboxd_consumer_lag_seconds{job="lab", instance="a", stream="OUTBOX", consumer="search"}
        values: 60x10 7200x10
      - series: outboxd_retention_max_seconds{job="lab", instance="a"}
        values: 10800x21
    alert_rule_test:
      - {alertname: OutboxdConsumerBehind, eval_time: 10m, exp_alerts: []}
      - alertname: OutboxdConsumerBehind
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: shop, stream: OUTBOX, consumer: billing}
            exp_annotations:
              summary: "Consumer billing of stream OUTBOX is 2d 0h 0m 0s behind"
              description: "Start it, or delete it. Its events are kept until retention_max."
          - exp_labels: {severity: warning, job: lab, stream: OUTBOX, consumer: search}
            exp_annotations:
              summary: "Consumer search of stream OUTBOX is 2h 0m 0s behind"
              description: "Start it, or delete it. Its events are kept until retention_max."

  - name: "OutboxdConsumerMissedEvents: until it is mended"
    interval: 1m
    input_series:
      - series: outboxd_consumer_missed{job="shop", instance="a", stream="OUTBOX", consumer="billing"}
        values: 0 1x5 0x5
    alert_rule_test:
      - {alertname: OutboxdConsumerMissedEvents, eval_time: 10m, exp_alerts: []}
      - alertname: OutboxdConsumerMissedEvents
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: critical, job: shop, stream: OUTBOX, consumer: billing}
            exp_annotations:
              summary: "Events left stream OUTBOX before consumer billing read them"
              description: "`outboxd status` gives the replay command that mends it."

  - name: "OutboxdConsumersUnknown: not for a short outage"
    interval: 1m
    input_series:
      - series: outboxd_consumers_unknown{job="shop", instance="a"}
        values: 1x5 0 1x20
    alert_rule_test:
      - {alertname: OutboxdConsumersUnknown, eval_time: 18m, exp_alerts: []}
      - alertname: OutboxdConsumersUnknown
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, job: shop}
            exp_annotations:
              summary: "Consumers of shop cannot be watched"
              description: "All events are kept until retention_max. `outboxd status` says why."

  - name: "OutboxdRetentionNearCap: at four fifths of the cap"
    interval: 1m
    input_series:
      - series: outboxd_retention_holder_age_seconds{job="shop", instance="a", kind="hold", name="audit"}
        values: 864000x20 2160000x20
      - series: outboxd_retention_max_seconds{job="shop", instance="a"}
        values: 2592000x41
    alert_rule_test:
      - {alertname: OutboxdRetentionNearCap, eval_time: 20m, exp_alerts: []}
      - alertname: OutboxdRetentionNearCap
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, job: shop, kind: hold, name: audit}
            exp_annotations:
              summary: "The hold audit keeps events from 25d 0h 0m 0s ago"
              description: "At retention_max they are pruned regardless."

  - name: "OutboxdRetentionCapped: only when it lasts"
    interval: 1m
    input_series:
      - series: outboxd_retention_capped{job="shop", instance="a"}
        values: 0x5 1x20
    alert_rule_test:
      - {alertname: OutboxdRetentionCapped, eval_time: 15m, exp_alerts: []}
      - alertname: OutboxdRetentionCapped
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: critical, job: shop}
            exp_annotations:
              summary: "Events of shop that a hold or consumer wants are being pruned"
              description: "`outboxd status` names the holder. Raise retention_max, or let the holder go."

  - name: "OutboxdMirrorBehind"
    interval: 1m
    input_series:
      - series: outboxd_mirror_lag_seconds{job="shop", instance="a", table="account", target="copy"}
        values: 300x5 301x10
    alert_rule_test:
      - {alertname: OutboxdMirrorBehind, eval_time: 10m, exp_alerts: []}
      - alertname: OutboxdMirrorBehind
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, job: shop, table: account, target: copy}
            exp_annotations:
              summary: "The copy of account at copy is over 5 minutes behind"
              description: "`outboxd status` shows whether its mirror runs."

  - name: "OutboxdMirrorProblem"
    interval: 1m
    input_series:
      - series: outboxd_mirror_ok{job="shop", instance="a", table="account", target="copy"}
        values: 1x5 0x15
    alert_rule_test:
      - {alertname: OutboxdMirrorProblem, eval_time: 15m, exp_alerts: []}
      - alertname: OutboxdMirrorProblem
        eval_time: 17m
        exp_alerts:
          - exp_labels: {severity: warning, job: shop, table: account, target: copy}
            exp_annotations:
              summary: "The copy of account at copy does not follow its table"
              description: "`outboxd doctor` gives the remedy."

  - name: "OutboxdCaptureStopped"
    interval: 1m
    input_series:
      - series: outboxd_capture_stopped{job="shop", instance="a", capture="erp"}
        values: 0x5 1x10
    alert_rule_test:
      - {alertname: OutboxdCaptureStopped, eval_time: 6m, exp_alerts: []}
      - alertname: OutboxdCaptureStopped
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: critical, job: shop, capture: erp}
            exp_annotations:
              summary: "Capture erp has stopped at a gap"
              description: "Its tables make no events. `outboxd doctor` gives the remedy."

  - name: "OutboxdCaptureSilent"
    interval: 1m
    input_series:
      - series: outboxd_capture_silent_seconds{job="shop", instance="a", capture="erp"}
        values: 300x5 301x10
    alert_rule_test:
      - {alertname: OutboxdCaptureSilent, eval_time: 6m, exp_alerts: []}
      - alertname: OutboxdCaptureSilent
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: critical, job: shop, capture: erp}
            exp_annotations:
              summary: "Nobody has read the slot of capture erp for 5 minutes"
              description: "The source's disk fills until `outboxd capture` runs again."

  - name: "OutboxdCaptureBehind"
    interval: 1m
    input_series:
      - series: outboxd_capture_retained_bytes{job="shop", instance="a", capture="erp"}
        values: 1073741824x5 1073741825x20
    alert_rule_test:
      - {alertname: OutboxdCaptureBehind, eval_time: 20m, exp_alerts: []}
      - alertname: OutboxdCaptureBehind
        eval_time: 22m
        exp_alerts:
          - exp_labels: {severity: warning, job: shop, capture: erp}
            exp_annotations:
              summary: "The slot of capture erp holds back over 1 GiB of log"
              description: "Look for a long transaction on the source."

  - name: "OutboxdCaptureUntraced"
    interval: 1m
    input_series:
      - series: outboxd_capture_untraced_tables{job="shop", instance="a", capture="erp"}
        values: 0x5 1x10
    alert_rule_test:
      - {alertname: OutboxdCaptureUntraced, eval_time: 10m, exp_alerts: []}
      - alertname: OutboxdCaptureUntraced
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, job: shop, capture: erp}
            exp_annotations:
              summary: "Tables of capture erp changed without events"
              description: "`outboxd doctor` names them and the remedy."

  - name: "Many outboxes in one job: a healthy one does not hide another's trouble"
    interval: 1m
    input_series:
      - series: outboxd_lanes_held{job="shop", instance="a", database="eu", schema="well"}
        values: 16x10
      - series: outboxd_lanes_held{job="shop", instance="a", database="eu", schema="ill"}
        values: 0x10
      - series: outboxd_epoch{job="shop", instance="a", database="eu", schema="well"}
        values: 7x10
      - series: outboxd_epoch{job="shop", instance="a", database="us", schema="well"}
        values: 1x10
    alert_rule_test:
      - {alertname: OutboxdNewEpoch, eval_time: 5m, exp_alerts: []}
      - alertname: OutboxdLanesUnserved
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, job: shop, database: eu, schema: ill}
            exp_annotations:
              summary: "Lanes of shop have no publisher"
              description: "Their events are not being sent. Run `outboxd doctor`."
