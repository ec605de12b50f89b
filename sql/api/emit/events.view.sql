-- One row per kept event, with the state of its delivery. Takes INSERT, for ORMs.
CREATE OR REPLACE VIEW @schema@.events AS
SELECT e.event_id,
       e.aggregate_type,
       e.aggregate_id,
       e.seq AS aggregate_seq,
       e.event_type,
       CASE WHEN e.content_type IS NULL THEN convert_from(e.payload, 'UTF8')::json END AS payload,
       CASE WHEN e.content_type IS NOT NULL THEN e.payload END AS payload_bytes,
       coalesce(e.content_type, 'application/json') AS content_type,
       e.headers,
       e.created_at,
       CASE WHEN q.parked AND q.queued THEN 'parked'
            WHEN e.skipped_at IS NOT NULL THEN 'skipped'
            WHEN r.sent_at IS NULL AND q.queued THEN 'pending'
            ELSE 'sent' END AS state,
       r.sent_at,
       (SELECT s.name FROM @schema@.stream s WHERE s.id = r.stream) AS stream,
       nullif(r.stream_seq, 0) AS stream_seq,
       CASE WHEN q.queued THEN coalesce(
                (SELECT a.reason FROM @schema@._isolated a WHERE a.ref = e.ref AND a.seq = e.seq),
                (SELECT s.last_error FROM @schema@.stream s WHERE s.name = coalesce(
                    (SELECT t.stream FROM @schema@.routing t WHERE t.aggregate_type = e.aggregate_type),
                    (SELECT v.value FROM @schema@.setting v WHERE v.name = 'stream'), @default_stream@)))
            WHEN r.sent_at IS NULL AND e.skipped_at IS NULL THEN 'the stream lost this event, and it was not resent'
       END AS last_error,
       -- A cast of NULL would fail the type's check under the replica role, which is meant for inserts alone.
       CASE WHEN e.redacted_at IS NULL THEN ('{}'::@schema@.redaction_time[])[1]
            ELSE e.redacted_at::@schema@.redaction_time END AS redacted_at
FROM @schema@.event e
LEFT JOIN LATERAL (SELECT x.sent_at, x.stream, x.stream_seq FROM @schema@._receipts x
                   WHERE x.event = e.id AND x.lost IS NOT TRUE ORDER BY x.generation DESC LIMIT 1) r ON true
-- The planner copies these to where they are used, so each is looked up only if it matters.
CROSS JOIN LATERAL (
    SELECT (SELECT true FROM @schema@._resends x WHERE x.ref = e.ref AND x.seq = e.seq) IS NOT NULL
           OR r.sent_at IS NULL AND (SELECT true FROM @schema@._unsent x WHERE x.event = e.id) IS NOT NULL AS queued,
           (SELECT a.seq = e.seq AND a.parked FROM @schema@._isolated a WHERE a.ref = e.ref) IS TRUE AS parked) q;

CREATE OR REPLACE TRIGGER insert_event INSTEAD OF INSERT ON @schema@.events
FOR EACH ROW EXECUTE FUNCTION @schema@._insert_event();
