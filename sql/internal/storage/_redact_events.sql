-- Drops the content of events that the caller has locked, and returns how many still had it. What is
-- queued of them goes out as a marker. A skipped event keeps the marker that it has, or goes on having none.
CREATE OR REPLACE FUNCTION @schema@._redact_events(ids bigint[], reason text) RETURNS bigint
LANGUAGE plpgsql @plan_in_order@ AS $$
DECLARE
    redacted bigint := 0;
    changed @schema@.event;
    any_queued boolean := false;
BEGIN
    FOR changed IN
        UPDATE @schema@.event e
        SET payload = NULL, content_type = NULL, headers = NULL, redacted_at = now(),
            subject_headers = @schema@._subject_headers(e.aggregate_type, e.headers),
            marker = CASE WHEN e.skipped_at IS NOT NULL THEN e.marker
                          ELSE @schema@._redaction_marker(e.aggregate_type, e.event_type, e.payload, reason) END
        WHERE e.id = ANY (ids) AND e.redacted_at IS NULL
        RETURNING *
    LOOP
        redacted := redacted + 1;
        -- If it was parked for its size or headers, the marker will pass.
        PERFORM @schema@._unpark(changed.ref, changed.seq);
        any_queued := any_queued OR EXISTS (SELECT FROM @schema@._queued q WHERE q.ref = changed.ref AND q.seq = changed.seq);
    END LOOP;
    -- A publisher may hold a payload in memory.
    PERFORM @schema@._raise_revision() WHERE any_queued;
    RETURN redacted;
END
$$;
