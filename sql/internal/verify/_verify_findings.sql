-- A page of a run's findings, after the id `passed`. Names are UTF-8, except an unknown message's.
CREATE OR REPLACE FUNCTION @schema@._verify_findings(run uuid, passed bigint)
RETURNS TABLE (id bigint, kind text, stream smallint, stream_seq bigint, event_id uuid, generation integer,
               aggregate_seq bigint, aggregate_type bytea, aggregate_id bytea, event_type text, subject_headers text)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp @plan_in_order@ AS $$
BEGIN
    PERFORM @schema@._verify_scope(run);
    RETURN QUERY
    SELECT s.id, s.kind, s.stream, s.stream_seq, s.event_id, s.generation, s.seq, s.aggregate_type, s.aggregate_id,
           (SELECT e.event_type FROM @schema@.event e WHERE e.id = s.event),
           (SELECT coalesce(e.subject_headers, @schema@._subject_headers(e.aggregate_type, e.headers))::text
            FROM @schema@.event e WHERE e.id = s.event)
    FROM @schema@.suspect s WHERE s.run = _verify_findings.run AND s.id > passed AND s.kind IS NOT NULL
    ORDER BY s.id LIMIT 1000;
END
$$;
