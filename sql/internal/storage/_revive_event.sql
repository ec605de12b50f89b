-- Puts a pruned event back as a marker, so that it can be sent in place of a message that is deleted.
-- Its void receipt gives that delivery its epoch and a new generation. Returns the event's internal id,
-- or NULL if the number is kept.
CREATE OR REPLACE FUNCTION @schema@._revive_event(ref bigint, was @schema@.unerased) RETURNS bigint
LANGUAGE plpgsql @plan_in_order@ AS $$
DECLARE
    revived bigint;
BEGIN
    -- A position is drawn only by a transaction that has an id.
    PERFORM pg_current_xact_id(), @schema@._keep_in_step();
    INSERT INTO @schema@.event (id, ref, seq, created_at, event_id, aggregate_type, aggregate_id, event_type,
                                redacted_at, marker, given_id, subject_headers)
    VALUES (nextval('@schema@.position'), _revive_event.ref, was.seq, was.created_at,
            -- An id that the application gives can be given again once its event is pruned.
            coalesce((SELECT gen_random_uuid() FROM @schema@.event e WHERE e.event_id = was.event_id), was.event_id),
            was.aggregate_type, was.aggregate_id, was.event_type, now(), was.marker, true, was.subject_headers)
    ON CONFLICT DO NOTHING RETURNING id INTO revived;
    PERFORM @schema@._void_receipt(revived, was.generation, was.epoch, was.stream) WHERE revived IS NOT NULL;
    RETURN revived;
END
$$;
