-- Whether a mirror's copy has yet to get an event from before it or its table came into doubt. Until then a comparison
-- clears nothing: a row that vanished without an event is in neither table, and its insertion is still to come.
CREATE OR REPLACE FUNCTION @schema@._is_behind_doubt(copy uuid) RETURNS boolean
LANGUAGE plpgsql SET jit = off AS $$
DECLARE
    own @schema@.mirrored := (SELECT m FROM @schema@.mirrored m WHERE m.copy = _is_behind_doubt.copy);
    since timestamptz := greatest(
        own.doubted_at,
        (SELECT t.untraced_at FROM @schema@.captured t WHERE t.aggregate_type = own.aggregate_type AND t.untraced IS NOT NULL),
        (SELECT max(u.until) FROM @schema@.untraced u
         WHERE u.aggregate_type = own.aggregate_type AND (NOT u.cleared OR u.until > (
             SELECT r.finished_at FROM @schema@.reconciled r WHERE r.aggregate_type = u.aggregate_type AND r.target = own.target))));
BEGIN
    IF since IS NULL THEN
        RETURN false;
    END IF;
    -- What a running mirror holds without a problem goes as soon as it has been read whole.
    RETURN own.held > 0 AND (own.problem IS NOT NULL OR @schema@._mirror_state(own) <> 'running') OR EXISTS (
        SELECT FROM (SELECT q.event FROM @schema@._all_queued(@highest@) q (event)
                     UNION ALL
                     SELECT r.event FROM @schema@.stream s, @schema@._receipts_between(s.id, own.stream_seq + 1, @highest@) r
                     WHERE s.name = own.stream) coming,
        LATERAL (SELECT x.aggregate_type, x.created_at FROM @schema@.event x WHERE x.id = coming.event LIMIT 1) e
        WHERE e.aggregate_type = own.aggregate_type AND e.created_at <= since);
END
$$;
