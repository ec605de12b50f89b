-- Whether a message can be deleted without leaving a gap: a later marker stands for its number.
CREATE OR REPLACE FUNCTION @schema@._erase_is_replaced(ref bigint, message @schema@.erase_message) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
DECLARE
    kept @schema@.event;
BEGIN
    SELECT * INTO kept FROM @schema@.event e WHERE e.ref = _erase_is_replaced.ref AND e.seq = message.seq;
    -- With another id, the number was used again after a restore.
    RETURN kept.redacted_at IS NOT NULL AND (kept.event_id <> message.event_id OR (
        SELECT bool_or(r.lost AND r.generation >= message.generation)
               AND (bool_or(NOT r.lost AND r.generation > message.generation)
                    OR EXISTS (SELECT FROM @schema@._queued q WHERE q.ref = kept.ref AND q.seq = kept.seq))
        FROM @schema@._receipts r WHERE r.event = kept.id) IS TRUE);
END
$$;
