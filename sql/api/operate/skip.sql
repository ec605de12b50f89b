-- Gives up a parked or pending event, on record, so that its aggregate can go on. A marker is sent
-- in its place unless `marker` is false. Returns false if nothing of the event is queued.
CREATE OR REPLACE FUNCTION @schema@.skip(event_id uuid, reason text, marker boolean DEFAULT true) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp @plan_by_index@ AS $$
DECLARE
    target @schema@.event := @schema@._find_event(event_id);
    body bytea := coalesce(target.marker,
                           convert_to(json_build_object('event_type', target.event_type, 'reason', reason)::text, 'UTF8'));
    last_error text;
BEGIN
    PERFORM @schema@._check_name('reason', reason), @schema@._keep_in_step();
    IF marker IS NULL THEN
        PERFORM @schema@._reject('marker', 'must be true or false');
    END IF;
    SELECT * INTO last_error FROM @schema@._skip_delivery(target, marker);
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    UPDATE @schema@.event e SET skipped_at = coalesce(e.skipped_at, now()), marker = CASE
        WHEN skip.marker THEN body
        -- An earlier marker that the stream may hold stays as it is, or verify would call that message altered.
        WHEN EXISTS (SELECT FROM @schema@._receipts r WHERE r.event = target.id
                     AND r.sent_at >= least(target.skipped_at, target.redacted_at)) THEN target.marker END
    WHERE e.id = target.id;
    -- Without a marker, nothing in the stream tells a mirror.
    PERFORM @schema@._mirror_doubt(m.copy, 'a row''s last event was skipped', ARRAY[target.aggregate_id], ARRAY[target.seq])
    FROM @schema@.mirrored m WHERE m.aggregate_type = target.aggregate_type AND NOT marker;
    INSERT INTO @schema@.unmarked_skip SELECT target.aggregate_type
    WHERE NOT marker AND target.aggregate_type IN (SELECT t.aggregate_type FROM @schema@.tracked t
                                                   UNION ALL SELECT t.aggregate_type FROM @schema@.captured t)
    ON CONFLICT DO NOTHING;
    PERFORM @schema@._write_journal('skip', event_id, jsonb_build_object('reason', reason, 'marker', marker, 'last_error', last_error));
    PERFORM @schema@._raise_revision();
    RETURN true;
END
$$;
