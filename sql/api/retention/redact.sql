-- Erases a sent or skipped event's payload and headers, on record. A resend carries a marker in their place.
-- The idempotency key stays, so that a repeated emit cannot bring the data back, unless `erase_key`.
-- Returns false if there was nothing left to erase. Doctor and verify report the copies in the streams
-- until verify --repair or erase has deleted them.
CREATE OR REPLACE FUNCTION @schema@.redact(event_id uuid, reason text, erase_key boolean DEFAULT false) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp @plan_by_index@ AS $$
DECLARE
    target @schema@.event;
    queued integer;
BEGIN
    PERFORM @schema@._check_name('reason', reason);
    IF erase_key IS NULL THEN
        PERFORM @schema@._reject('erase_key', 'must be true or false');
    END IF;
    -- Lock first and look afterwards: a requeue has either committed, or will find the marker.
    PERFORM FROM @schema@.event e WHERE e.event_id = redact.event_id FOR UPDATE;
    target := @schema@._find_event(event_id);
    queued := (SELECT q.generation FROM @schema@._queued q WHERE q.ref = target.ref AND q.seq = target.seq);
    IF queued = 0 THEN
        RAISE EXCEPTION 'outbox: event % has not been sent yet, so it cannot be redacted', event_id
            USING ERRCODE = 'object_not_in_prerequisite_state',
                  HINT = 'Use `outboxd erase` for its whole aggregate, wait until it is sent, or skip it first.';
    ELSIF target.redacted_at IS NOT NULL AND NOT (erase_key AND target.idempotency_key IS NOT NULL) THEN
        RETURN false;
    END IF;

    PERFORM @schema@._note_unerased(ARRAY[target.id]) WHERE @schema@._redact_events(ARRAY[target.id], reason) > 0;
    UPDATE @schema@.event e SET idempotency_key = NULL WHERE e.id = target.id AND erase_key;
    PERFORM @schema@._write_journal('redact', event_id, jsonb_build_object('reason', reason, 'copies', (
        SELECT coalesce(jsonb_agg(jsonb_build_object('stream', s.name, 'stream_seq', r.stream_seq)
                                  ORDER BY r.generation), '[]')
        FROM @schema@._receipts r JOIN @schema@.stream s ON s.id = r.stream
        WHERE r.event = target.id AND NOT r.lost AND r.stream_seq > 0)));
    RETURN true;
END
$$;
