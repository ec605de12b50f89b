-- What would be sent for each event, as a delivery of this position (NULL for the event's own), generation and epoch.
-- A payload above max_payload stays here, as it could only be rejected.
-- `predecessor` is the epoch and id of the event before it, which matter once there has been a second epoch.
-- A marker's headers serve only its subject.
-- Written to be inlined; look them up by event.
CREATE OR REPLACE FUNCTION @schema@._deliveries(pos bigint, generation integer, epoch integer, max_payload integer)
RETURNS SETOF @schema@.delivery LANGUAGE sql STABLE AS $$
    SELECT coalesce(pos, e.id), e.id, e.ref, e.seq, generation,
           coalesce(octet_length(coalesce(e.marker, e.payload)), 0) + coalesce(octet_length(e.headers::text), 0),
           @schema@._lane_of(e.ref), epoch, e.event_id, e.created_at, e.aggregate_type COLLATE "default",
           e.aggregate_id COLLATE "default", e.event_type COLLATE "default",
           CASE WHEN e.marker IS NULL THEN NULL
                WHEN e.skipped_at IS NULL THEN 'outbox.redacted' ELSE 'outbox.skipped' END,
           CASE WHEN e.marker IS NULL THEN e.content_type END,
           coalesce(e.headers, e.subject_headers)::text,
           coalesce(e.marker, CASE WHEN octet_length(e.payload) <= max_payload THEN e.payload END),
           e.given_id,
           CASE WHEN (SELECT i.epoch FROM @schema@.instance i) > 1 THEN (
               SELECT coalesce((SELECT min(r.epoch) FROM @schema@._receipts r WHERE r.event = p.id),
                               CASE WHEN p.id <= (SELECT i.inherited_through FROM @schema@.instance i)
                                    THEN (SELECT i.inherited_epoch FROM @schema@.instance i)
                                    ELSE (SELECT i.epoch FROM @schema@.instance i) END) || ':' || p.event_id
               FROM @schema@.event p WHERE p.ref = e.ref AND p.seq = e.seq - 1) END,
           e.txid, (SELECT t.size FROM @schema@._transaction_size(e.txid) t), NULL::text
    FROM @schema@.event e WHERE generation > 0 OR e.skipped_at IS NULL
$$;
