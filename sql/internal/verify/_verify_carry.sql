-- Takes over into a run the open findings in its scope that it cannot judge again, because the event has been
-- pruned or the message has left the stream's front. So they stay open. Returns their kinds with counts.
CREATE OR REPLACE FUNCTION @schema@._verify_carry(run uuid, stream smallint, start_seq bigint, stream_first bigint)
RETURNS TABLE (verdict text, count bigint)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp @plan_in_order@ AS $$
DECLARE
    scope @schema@.verify_run := @schema@._verify_scope(run);
BEGIN
    RETURN QUERY
    WITH unseen AS MATERIALIZED (
        SELECT f.stream_seq, f.event_id, f.kind, f.generation FROM @schema@.finding f
        WHERE f.stream = _verify_carry.stream AND f.kind <> 'unerased'
          AND @schema@._verify_covers_finding(scope, start_seq, f)
        EXCEPT
        SELECT coalesce(s.stream_seq, 0), s.event_id, s.kind, s.generation FROM @schema@.suspect s
        WHERE s.run = scope.id AND s.stream = _verify_carry.stream AND s.kind IS NOT NULL
    ), carried AS (
        INSERT INTO @schema@.suspect AS s (run, stream, stream_seq, sign, kind, event, generation, event_id, ref, seq,
                                           aggregate_type, aggregate_id)
        SELECT scope.id, f.stream, nullif(f.stream_seq, 0), 'carried', f.kind, e.id, f.generation, f.event_id, e.ref,
               f.seq, f.aggregate_type, f.aggregate_id
        FROM unseen u
        CROSS JOIN LATERAL (SELECT * FROM @schema@.finding x
                            WHERE (x.stream, x.stream_seq, x.event_id, x.kind)
                                = (_verify_carry.stream, u.stream_seq, u.event_id, u.kind) LIMIT 1) f
        LEFT JOIN LATERAL (SELECT x.id, x.ref FROM @schema@.event x WHERE x.event_id = f.event_id LIMIT 1) e ON true
        WHERE (e.id IS NULL AND f.kind <> 'unknown') OR (f.kind <> 'missing' AND f.stream_seq < stream_first)
        RETURNING s.kind
    )
    SELECT c.kind, count(*) FROM carried c GROUP BY 1;
END
$$;
