-- Gives up a parked or pending event, on record, so that its aggregate can go on. A marker is sent
-- in its place unless `marker` is false. Returns false if nothing of the event is queued.
CREATE OR REPLACE FUNCTION @schema@.skip(event_id uuid, reason text, marker boolean DEFAULT true) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp @plan_by_index@ AS $$
DECLARE
    target @schema@.event := @schema@._find_event(event_id);
    body bytea;
    refusal text;
    dropped @schema@.queue;
BEGIN
    PERFORM @schema@._check_name('reason', reason), @schema@._keep_in_step();
    IF marker IS NULL THEN
        PERFORM @schema@._reject('marker', 'must be true or false');
    END IF;
    -- The aggregate's row first, in the order in which a publisher parks.
    SELECT a.reason INTO refusal FROM @schema@.isolated a WHERE a.ref = target.ref AND a.seq = target.seq FOR UPDATE;
    DELETE FROM @schema@.queue q WHERE q.ref = target.ref AND q.seq = target.seq RETURNING * INTO dropped;
    IF NOT FOUND THEN
        RETURN false;
    END IF;

    -- An earlier marker that the stream may hold stays as it is, or verify would call that message altered.
    IF marker OR EXISTS (SELECT FROM @schema@.receipt r
                         WHERE r.event = target.id AND r.sent_at >= least(target.skipped_at, target.redacted_at)) THEN
        body := target.marker;
    END IF;
    IF marker THEN
        body := coalesce(body, convert_to(json_build_object('event_type', target.event_type, 'reason', reason)::text,
                                          'UTF8'));
        -- A new generation, since the broker may know the old id from a send that it never answered.
        INSERT INTO @schema@.queue (pos, event, ref, seq, generation, size, lane, through, epoch)
        VALUES (nextval('@schema@.position'), dropped.event, dropped.ref, dropped.seq, dropped.generation + 1,
                octet_length(body), dropped.lane, dropped.through, dropped.epoch);
    END IF;
    UPDATE @schema@.event e SET skipped_at = coalesce(e.skipped_at, now()), marker = body WHERE e.id = target.id;
    INSERT INTO @schema@.isolated AS a (ref, lane, retry_at) VALUES (dropped.ref, dropped.lane, now())
    ON CONFLICT (ref) DO UPDATE SET retry_at = now(), seq = NULL, reason = NULL, attempts = 0 WHERE a.seq = dropped.seq;
    PERFORM @schema@._write_journal('skip', event_id, jsonb_build_object('reason', reason, 'marker', marker, 'last_error', refusal));
    PERFORM @schema@._raise_revision();
    RETURN true;
END
$$;
