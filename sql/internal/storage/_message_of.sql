-- What is sent for an event. A payload above max_payload stays here, as it could only be rejected.
-- `predecessor` is the epoch and id of the event before it, which matter once there has been a second epoch.
-- A marker's headers serve only its subject.
-- Written to be inlined; LIMIT keeps it a lookup by key whatever the statistics say.
CREATE OR REPLACE FUNCTION @schema@._message_of(event bigint, max_payload integer)
RETURNS TABLE (event_id uuid, created_at timestamptz, aggregate_type text, aggregate_id text, event_type text,
               marker_type text, content_type text, headers text, payload bytea, given_id boolean, predecessor text,
               txid bigint, txsize bigint)
LANGUAGE sql STABLE AS $$
    SELECT e.event_id, e.created_at, e.aggregate_type, e.aggregate_id, e.event_type,
           CASE WHEN e.marker IS NULL THEN NULL
                WHEN e.skipped_at IS NULL THEN 'outbox.redacted' ELSE 'outbox.skipped' END,
           CASE WHEN e.marker IS NULL THEN e.content_type END,
           coalesce(e.headers, e.subject_headers)::text,
           coalesce(e.marker, CASE WHEN octet_length(e.payload) <= max_payload THEN e.payload END),
           e.given_id,
           CASE WHEN (SELECT i.epoch FROM @schema@.instance i) > 1 THEN (
               SELECT coalesce((SELECT min(r.epoch) FROM @schema@.receipt r WHERE r.event = p.id),
                               CASE WHEN p.id <= (SELECT i.inherited_through FROM @schema@.instance i)
                                    THEN (SELECT i.inherited_epoch FROM @schema@.instance i)
                                    ELSE (SELECT i.epoch FROM @schema@.instance i) END) || ':' || p.event_id
               FROM @schema@.event p WHERE p.ref = e.ref AND p.seq = e.seq - 1) END,
           e.txid, (SELECT t.size FROM @schema@._transaction_size(e.txid) t)
    FROM @schema@.event e WHERE e.id = _message_of.event LIMIT 1
$$;
