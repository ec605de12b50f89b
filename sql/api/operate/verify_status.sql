-- When verify last ran on all aggregates, and what it and other runs have left open; or NULL.
CREATE OR REPLACE FUNCTION @schema@.verify_status() RETURNS jsonb
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT jsonb_build_object(
        'finished_at', @schema@._audit_time(r.finished_at),
        'age_seconds', @schema@._seconds_since(r.finished_at),
        'ok', r.ok, 'findings', r.findings, 'unchecked', r.unchecked, 'verified', r.verified,
        'since', @schema@._audit_time(r.since)) FROM @schema@.verify_result r);
END
$$;
