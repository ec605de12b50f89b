-- How each capture stands, as its reader last saw the source. docs/capture.md describes the result.
CREATE OR REPLACE FUNCTION @schema@.capture_status() RETURNS jsonb
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM @schema@.capture) THEN
        RETURN '[]';
    END IF;
    RETURN (
        SELECT coalesce(jsonb_agg(jsonb_build_object(
            'name', c.name, 'slot', c.slot, 'publication', c.publication, 'stored_lsn', c.stored_lsn,
            'stored_through', @schema@._audit_time(r.through), 'silent_seconds', @schema@._seconds_since(r.seen_at),
            'lag_bytes', greatest(r.source_lsn - c.stored_lsn, 0), 'retained_bytes', coalesce(r.retained_bytes, 0),
            'limit_bytes', r.limit_bytes, 'safe_bytes', r.safe_bytes, 'gap', r.gap, 'stopped', r.gap IS NOT NULL,
            'untraced_tables', (SELECT count(t.untraced) FROM @schema@.captured t WHERE t.capture = c.name),
            'tables', (SELECT jsonb_agg(jsonb_build_object(
                           'table', t.aggregate_type, 'backfill', t.backfill, 'untraced', t.untraced, 'harm',
                           t.described -> 'harm',
                           'withheld', ARRAY(SELECT x.name FROM @schema@._captured_columns(t) x WHERE NOT x.carried
                               ORDER BY x.id))
                           ORDER BY t.aggregate_type) FROM @schema@.captured t WHERE t.capture = c.name)) ORDER BY c.name),
                               '[]')
        FROM @schema@.capture c JOIN @schema@.capture_report r USING (name));
END
$$;
