-- One round of an erasure, given the aggregate's messages that the streams hold (stream 0 for one that is not
-- this outbox's). Redacts its events, and queues markers if any content was left here or is not replaced there.
-- `through` and `began_at` are NULL in the first round, and afterwards what that returned: later events stay.
-- Returns those two, how many events it `redacted` and markers it `queued`, and `doomed`: for each message,
-- 1 if it is to be deleted, else 0.
CREATE OR REPLACE FUNCTION @schema@._erase_round(aggregate_type text, aggregate_id text, reason text, through bigint,
                                                 began_at timestamptz, streams smallint[], event_ids uuid[],
                                                 seqs bigint[], generations integer[], epochs integer[],
                                                 created_ats timestamptz[], event_types text[], markers smallint[],
                                                 key_bodies bytea[], subject_headers text[])
RETURNS json
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp @plan_in_order@ AS $$
#variable_conflict use_variable
DECLARE
    routed smallint := (@schema@._stream_of(aggregate_type)).id;
    messages @schema@.erase_message[] := ARRAY(
        SELECT ROW(coalesce(nullif(u.stream, 0), routed), u.event_id, u.seq, u.generation, u.epoch, u.created_at,
                   u.event_type, u.marker = 1, u.key_body)::@schema@.erase_message
        FROM unnest(streams, event_ids, seqs, generations, epochs, created_ats, event_types, markers, key_bodies)
             u (stream, event_id, seq, generation, epoch, created_at, event_type, marker, key_body));
    own @schema@.counter;
    last_seq bigint;
    ids bigint[];
    redacted bigint;
    queued bigint := 0;
    forgotten_epoch integer;
BEGIN
    PERFORM @schema@._check_name('reason', reason), @schema@._require_home();
    -- The lock waits for a transaction that is emitting on the aggregate, whose events are then erased too.
    SELECT * INTO own FROM @schema@.counter c
    WHERE c.aggregate_type = _erase_round.aggregate_type COLLATE "C"
      AND c.aggregate_id = _erase_round.aggregate_id COLLATE "C" FOR NO KEY UPDATE;
    last_seq := coalesce(@schema@._last_number(own.ref, own.last_seq), 0);
    through := coalesce(through, last_seq);
    began_at := coalesce(began_at, clock_timestamp());

    -- Lock first and look afterwards: a requeue has either committed, or will find the marker.
    ids := ARRAY(SELECT e.id FROM @schema@.event e WHERE e.ref = own.ref AND e.seq <= through ORDER BY e.seq FOR UPDATE);
    redacted := @schema@._redact_events(ids, reason);
    UPDATE @schema@.event e SET idempotency_key = @schema@._erased_key(e.idempotency_key)
    WHERE e.id = ANY (ids) AND starts_with(e.idempotency_key, 'erased:') IS FALSE;
    IF redacted > 0 THEN
        INSERT INTO @schema@.erasure
        SELECT own.aggregate_type, own.aggregate_id, coalesce(max(q.pos), 0), EXISTS (SELECT FROM @schema@.publisher)
        FROM @schema@._queued q WHERE q.ref = own.ref
        ON CONFLICT ON CONSTRAINT erasure_pkey DO UPDATE
            SET fetched_pos = excluded.fetched_pos, exposed = erasure.exposed OR excluded.exposed;
    END IF;

    -- A publisher would learn from these messages that the database went back in time, but they will be gone.
    SELECT max(m.epoch) INTO forgotten_epoch FROM unnest(messages) m
    WHERE m.seq > last_seq
       OR m.event_id <> (SELECT e.event_id FROM @schema@.event e WHERE e.ref = own.ref AND e.seq = m.seq);
    PERFORM @schema@.new_epoch('the stream holds events that the database does not know', forgotten_epoch + 1)
    FROM @schema@.instance i WHERE i.epoch <= forgotten_epoch;

    IF redacted > 0 OR EXISTS (SELECT FROM unnest(messages) m
                               WHERE NOT m.is_marker AND m.seq BETWEEN 1 AND through
                                 AND NOT @schema@._erase_is_replaced(own.ref, m)) THEN
        queued := @schema@._erase_replace(own, through, messages, (
            SELECT jsonb_object_agg(u.event_id, u.headers::jsonb) FROM unnest(event_ids, subject_headers) u (event_id, headers)
            WHERE u.headers NOT IN ('', '{}')), reason);
        PERFORM @schema@._write_journal('erase', NULL, jsonb_build_object(
            'aggregate_type', aggregate_type, 'aggregate_id', aggregate_id, 'reason', reason, 'through', through,
            'redacted', redacted, 'markers', queued));
        -- A crash must not take back the markers of messages that the caller has deleted.
        PERFORM @schema@._make_durable();
    END IF;

    RETURN json_build_object(
        'through', through, 'began_at', @schema@._audit_time(began_at), 'redacted', redacted, 'queued', queued,
        'doomed', (SELECT coalesce(string_agg(CASE
            WHEN m.seq = 0 THEN true
            -- Either emitted since, or forgotten in a restore: no number follows it, so it needs no marker.
            WHEN m.seq > through THEN m.created_at <= began_at
                                      AND (SELECT true FROM @schema@._event_of(m.event_id, m.created_at)) IS NULL
            ELSE @schema@._erase_is_replaced(own.ref, m) END::integer::text, ''), '') FROM unnest(messages) m));
END
$$;
