-- When verify last ran on all aggregates, and what it and other runs have left open; or NULL.
-- Access: operator publisher
CREATE OR REPLACE FUNCTION outbox.verify_status() RETURNS jsonb
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT jsonb_build_object(
        'finished_at', outbox.audit_time(r.finished_at),
        'age_seconds', outbox.seconds_since(r.finished_at),
        'ok', r.ok, 'findings', r.findings, 'unchecked', r.unchecked, 'verified', r.verified,
        'since', outbox.audit_time(r.since)) FROM outbox.verify_result r);
END
$$;
