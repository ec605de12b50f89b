-- The retention settings, every hold and watched consumer, and which of them holds pruning back.
-- docs/retention.md describes the result.
-- Access: operator publisher
CREATE OR REPLACE FUNCTION outbox.retention_status() RETURNS jsonb
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET timezone = 'UTC'
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    expired timestamptz := (outbox.prune_limits()).expired;
BEGIN
    RETURN (
        WITH holder AS (
            SELECT 'hold' AS kind, h.name, h.since, h.capped, '{}'::jsonb AS more FROM outbox.named_hold h
            UNION ALL
            SELECT 'consumer', c.* FROM outbox.consumer_status() c
        ), shown AS (
            SELECT h.since, h.capped, h.name, h.more || jsonb_build_object(
                       'kind', h.kind, 'name', h.name, 'since', outbox.audit_time(h.since), 'capped', h.capped,
                       'age_seconds', outbox.seconds_since(h.since)) AS entry
            FROM holder h
        )
        SELECT jsonb_build_object(
            'retention', outbox.get_setting('retention'),
            'retention_max', outbox.get_setting('retention_max'),
            'holder', (array_agg(s.entry ORDER BY s.capped DESC, s.since, s.name)
                       FILTER (WHERE s.capped OR s.since < expired))[1],
            'capped', coalesce(bool_or(s.capped), false),
            'pruned_through', (SELECT outbox.audit_time(p.through) FROM outbox.pruned p),
            'holds', coalesce(jsonb_agg(s.entry ORDER BY s.since, s.name), '[]'))
        FROM shown s);
END
$$;
