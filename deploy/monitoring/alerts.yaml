# Prometheus rules for outboxd. docs/operations.md says what to do about each alert.
#
# Every publisher that holds a lane reports the figures of the whole outbox, so those rules take the
# maximum for each outbox. Scrape each set of publishers as a job of its own; where it serves many
# outboxes, the labels database and schema tell them apart.
groups:
  - name: outboxd
    rules:
      - alert: OutboxdDown
        # A job counts as outboxd's if it showed outboxd_build_info in the last day.
        expr: |
          max by (namespace, job) (max_over_time(outboxd_build_info[1d]))
            unless max by (namespace, job) (outboxd_build_info)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No publisher of {{ $labels.job }} can be scraped
          description: Events may be piling up in the database. Run `outboxd status`.

      - alert: OutboxdConnectionDown
        expr: outboxd_connection_up == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot use its {{ $labels.server }} server"
          description: It keeps trying. Its log names the cause, and so does `outboxd doctor`.

      - alert: OutboxdLanesUnserved
        expr: |
          sum by (namespace, job, database, schema) (outboxd_lanes_held) == 0
            or min by (namespace, job, database, schema) (outboxd_lanes_free) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Lanes of {{ $labels.job }} have no publisher
          description: Their events are not being sent. Run `outboxd doctor`.

      - alert: OutboxdBacklogOld
        expr: max by (namespace, job, database, schema) (outboxd_oldest_pending_age_seconds) > 300
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: An event of {{ $labels.job }} has waited {{ $value | humanizeDuration }}
          description: "`outboxd status` shows what it waits for."

      - alert: OutboxdEventsParked
        expr: max by (namespace, job, database, schema) (outboxd_parked_events) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: The broker refused {{ $value }} events of {{ $labels.job }}
          description: Their aggregates wait for `outboxd retry` or `outboxd skip`.

      - alert: OutboxdAggregatesWaiting
        expr: max by (namespace, job, database, schema) (outboxd_waiting_aggregates) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} aggregates of {{ $labels.job }} keep failing"
          description: They are retried for ever. `outboxd status` gives the reasons.

      - alert: OutboxdDeliverySlow
        expr: |
          histogram_quantile(0.99,
            sum by (namespace, job, database, schema, le) (rate(outboxd_delivery_delay_seconds_bucket[5m]))) > 10
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: One event in a hundred of {{ $labels.job }} takes over 10 s to reach the stream
          description: Look for an old snapshot with `outboxd doctor`, and for long transactions that emit.

      - alert: OutboxdErrors
        expr: |
          sum by (namespace, job, database, schema, kind)
            (rate(outboxd_errors_total{kind=~"database|nats|lease|chore"}[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Publishers of {{ $labels.job }} keep having {{ $labels.kind }} errors
          description: Their logs name the cause.

      - alert: OutboxdStreamDown
        expr: max by (namespace, job, database, schema) (outboxd_streams_down - outboxd_streams_halted) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A stream of {{ $labels.job }} cannot be sent to
          description: "`outboxd status` shows the stream's last error."

      - alert: OutboxdDatabaseInDoubt
        expr: max by (namespace, job, database, schema) (outboxd_in_doubt) > 0
        labels: {severity: critical}
        annotations:
          summary: The database of {{ $labels.job }} may be a copy, so nothing is sent
          description: Run `outboxd confirm moved` if it replaces the original, else `outboxd confirm copy`.

      - alert: OutboxdStreamHalted
        expr: max by (namespace, job, database, schema) (outboxd_streams_halted) > 0
        labels: {severity: critical}
        annotations:
          summary: A stream of {{ $labels.job }} lost data and is halted
          description: Nothing is sent to it until `outboxd verify --repair` or `outboxd verify --accept-loss`.

      - alert: OutboxdStreamLostData
        # From the database, so that a loss found as a publisher starts counts too.
        expr: |
          max by (namespace, job, database, schema, stream) (outboxd_stream_recorded_losses)
            > min by (namespace, job, database, schema, stream) (min_over_time(outboxd_stream_recorded_losses[1h]))
        labels: {severity: warning}
        annotations:
          summary: Stream {{ $labels.stream }} lost messages that it had acknowledged
          description: Publishers resend them. Find out why the broker lost them, and run `outboxd verify`.

      - alert: OutboxdNewEpoch
        expr: |
          max by (namespace, job, database, schema) (outboxd_epoch)
            > min by (namespace, job, database, schema) (min_over_time(outboxd_epoch[1h]))
        labels: {severity: critical}
        annotations:
          summary: The database of {{ $labels.job }} went back in time
          description: Consumers have seen events that it no longer knows. This is now epoch {{ $value }}.

      - alert: OutboxdStatusStale
        expr: |
          outboxd_lanes_held > 0 unless outboxd_status_age_seconds < 90
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot read the outbox's figures"
          description: The alerts on backlog, parked events, verify and retention are blind. See its log.

      - alert: OutboxdVerifyFailed
        expr: min by (namespace, job, database, schema) (outboxd_verify_ok) == 0
        labels: {severity: critical}
        annotations:
          summary: The last verify of {{ $labels.job }} found a difference between outbox and stream
          description: Run `outboxd verify` to see the findings.

      - alert: OutboxdVerifyOverdue
        expr: min by (namespace, job, database, schema) (outboxd_verify_age_seconds) > 2 * 86400
        labels: {severity: info}
        annotations:
          summary: The last verify of {{ $labels.job }} was {{ $value | humanizeDuration }} ago
          description: Check the job that runs `outboxd verify`.

      - alert: OutboxdErasureIncomplete
        expr: |
          max by (namespace, job, database, schema) (outboxd_erasure_unfinished + outboxd_erasure_redacted_copies) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: Erased content of {{ $labels.job }} may still be in a stream
          description: "`outboxd doctor` gives the remedy."

      - alert: OutboxdReconcileFailed
        expr: min by (namespace, job, database, schema, table, target) (outboxd_reconcile_ok) == 0
        labels: {severity: warning}
        annotations:
          summary: The copy of {{ $labels.table }} at {{ $labels.target }} differs from its source
          description: Run `outboxd reconcile` to see the rows, and with --repair to mend them.

      - alert: OutboxdTrackingBroken
        expr: max by (namespace, job, database, schema) (outboxd_tracking_problems) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Changes of a tracked table of {{ $labels.job }} may not become events
          description: "`outboxd doctor` names the table and the remedy."

      - alert: OutboxdConsumerBehind
        expr: |
          max by (namespace, job, database, schema, stream, consumer) (outboxd_consumer_lag_seconds) > 86400
            or max by (namespace, job, database, schema, stream, consumer) (outboxd_consumer_lag_seconds)
            > on (namespace, job, database, schema) group_left ()
            0.5 * max by (namespace, job, database, schema) (outboxd_retention_max_seconds)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Consumer {{ $labels.consumer }} of stream {{ $labels.stream }} is {{ $value | humanizeDuration }} behind
          description: Start it, or delete it. Its events are kept until retention_max.

      - alert: OutboxdConsumerMissedEvents
        expr: max by (namespace, job, database, schema, stream, consumer) (outboxd_consumer_missed) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Events left stream {{ $labels.stream }} before consumer {{ $labels.consumer }} read them
          description: "`outboxd status` gives the replay command that mends it."

      - alert: OutboxdConsumersUnknown
        expr: max by (namespace, job, database, schema) (outboxd_consumers_unknown) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Consumers of {{ $labels.job }} cannot be watched
          description: "All events are kept until retention_max. `outboxd status` says why."

      - alert: OutboxdRetentionNearCap
        expr: |
          max by (namespace, job, database, schema, kind, name) (outboxd_retention_holder_age_seconds)
            > on (namespace, job, database, schema) group_left ()
            0.8 * max by (namespace, job, database, schema) (outboxd_retention_max_seconds)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.kind }} {{ $labels.name }} keeps events from {{ $value | humanizeDuration }} ago
          description: At retention_max they are pruned regardless.

      - alert: OutboxdRetentionCapped
        expr: max by (namespace, job, database, schema) (outboxd_retention_capped) > 0
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: Events of {{ $labels.job }} that a hold or consumer wants are being pruned
          description: "`outboxd status` names the holder. Raise retention_max, or let the holder go."

      - alert: OutboxdMirrorBehind
        expr: max by (namespace, job, database, schema, table, target) (outboxd_mirror_lag_seconds) > 300
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The copy of {{ $labels.table }} at {{ $labels.target }} is over 5 minutes behind
          description: "`outboxd status` shows whether its mirror runs."

      - alert: OutboxdMirrorProblem
        expr: min by (namespace, job, database, schema, table, target) (outboxd_mirror_ok) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The copy of {{ $labels.table }} at {{ $labels.target }} does not follow its table
          description: "`outboxd doctor` gives the remedy."

      - alert: OutboxdCaptureStopped
        expr: max by (namespace, job, database, schema, capture) (outboxd_capture_stopped) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Capture {{ $labels.capture }} has stopped at a gap
          description: "Its tables make no events. `outboxd doctor` gives the remedy."

      - alert: OutboxdCaptureSilent
        expr: max by (namespace, job, database, schema, capture) (outboxd_capture_silent_seconds) > 300
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Nobody has read the slot of capture {{ $labels.capture }} for 5 minutes
          description: "The source's disk fills until `outboxd capture` runs again."

      - alert: OutboxdCaptureBehind
        expr: max by (namespace, job, database, schema, capture) (outboxd_capture_retained_bytes) > 2 ^ 30
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The slot of capture {{ $labels.capture }} holds back over 1 GiB of log
          description: "Look for a long transaction on the source."

      - alert: OutboxdCaptureUntraced
        expr: max by (namespace, job, database, schema, capture) (outboxd_capture_untraced_tables) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Tables of capture {{ $labels.capture }} changed without events
          description: "`outboxd doctor` names them and the remedy."
