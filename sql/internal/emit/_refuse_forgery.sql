-- Refuses an application's event that consumers would take for a marker, or for a change of a tracked or captured table.
-- No SERIALIZABLE transaction but track's writes what this reads, so emits under SERIALIZABLE do not conflict over it.
CREATE OR REPLACE FUNCTION @schema@._refuse_forgery(aggregate_type text, event_type text) RETURNS void
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF event_type COLLATE "C" IN ('outbox.redacted', 'outbox.skipped') THEN
        PERFORM @schema@._reject('event_type', format('cannot be %s, which is the type of a marker', event_type));
    ELSIF EXISTS (SELECT FROM @schema@.tracked t
                  WHERE t.aggregate_type = _refuse_forgery.aggregate_type COLLATE "C" AND NOT t.adopted)
          OR EXISTS (SELECT FROM @schema@.captured t WHERE t.aggregate_type = _refuse_forgery.aggregate_type COLLATE "C") THEN
        PERFORM @schema@._reject('aggregate_type', format(
            'cannot be %s, which is a tracked table''s: only its changes are events of that type', aggregate_type));
    END IF;
END
$$;
