-- Queues a marker for each of an aggregate's numbers up to `through` that is kept or among `messages`, and
-- voids all earlier deliveries, whose messages may then be deleted. Returns how many markers are queued.
-- `subject_headers` has, by event_id, what the subjects of pruned events were made of.
--
-- A queued delivery that was not seen in a stream keeps its generation. If its content is on the way,
-- the two share a Nats-Msg-Id: either the stream drops the content, or the next round finds it.
CREATE OR REPLACE FUNCTION @schema@._erase_replace(own @schema@.counter, through bigint, messages @schema@.erase_message[],
                                                   subject_headers jsonb, reason text) RETURNS bigint
LANGUAGE plpgsql @plan_in_order@ AS $$
#variable_conflict use_variable
DECLARE
    ids bigint[];
BEGIN
    PERFORM @schema@._revive_event(own.ref, ROW(
        m.event_id, m.stream, now(), own.aggregate_type, own.aggregate_id, m.seq, m.created_at, m.event_type,
        @schema@._redaction_marker(own.aggregate_type, m.event_type, m.any_key_body, reason), m.generation, m.epoch, 0,
        subject_headers -> m.event_id::text))
    FROM (SELECT DISTINCT ON (x.seq) x.*,
                 first_value(x.key_body) OVER (PARTITION BY x.event_id ORDER BY x.key_body IS NULL) AS any_key_body
          FROM unnest(messages) x WHERE x.seq BETWEEN 1 AND through
          ORDER BY x.seq, x.epoch DESC, x.generation DESC) m
    WHERE (SELECT true FROM @schema@.event e WHERE e.ref = own.ref AND e.seq = m.seq) IS NULL;
    ids := ARRAY(SELECT e.id FROM @schema@.event e WHERE e.ref = own.ref AND e.seq <= through);

    PERFORM @schema@._void_receipt(e.id, m.generation, m.epoch, m.stream) FROM unnest(messages) m,
    LATERAL (SELECT x.id, x.event_id FROM @schema@.event x WHERE x.ref = own.ref AND x.seq = m.seq LIMIT 1) e
    WHERE m.seq <= through AND e.event_id = m.event_id;
    PERFORM @schema@._void_receipt(r.event, r.generation, r.epoch, r.stream)
    FROM @schema@._receipts r WHERE r.event = ANY (ids) AND r.lost IS NOT TRUE;
    PERFORM @schema@._drop_delivery(q.ref, q.seq, (SELECT max(r.generation) FROM @schema@._receipts r WHERE r.event = q.event))
    FROM @schema@._queued q WHERE q.ref = own.ref AND q.seq <= through;

    -- Skipped without a marker, and yet a stream has had it.
    UPDATE @schema@.event e SET marker = @schema@._redaction_marker(e.aggregate_type, e.event_type, (
        SELECT m.key_body FROM unnest(messages) m WHERE m.event_id = e.event_id AND m.key_body IS NOT NULL LIMIT 1), reason)
    WHERE e.id = ANY (ids) AND e.marker IS NULL AND (SELECT true FROM @schema@._receipts r WHERE r.event = e.id LIMIT 1);

    PERFORM @schema@._note_unerased(ids);
    -- With `through`, an event that was emitted since follows again, so that a compacted stream ends on it.
    PERFORM @schema@._requeue(ids, true);
    PERFORM @schema@._raise_revision();
    RETURN (SELECT count(*) FROM @schema@._queued q WHERE q.ref = own.ref AND q.seq <= through);
END
$$;
