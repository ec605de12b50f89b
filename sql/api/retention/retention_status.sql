-- The retention settings, every hold and followed consumer, and which of them holds pruning back.
-- docs/retention.md describes the result.
CREATE OR REPLACE FUNCTION @schema@.retention_status() RETURNS jsonb
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET timezone = 'UTC'
@plan_in_order@ AS $$
DECLARE
    expired timestamptz := (@schema@._prune_limits()).expired;
BEGIN
    RETURN (
        WITH holder AS (
            SELECT 'hold' AS kind, h.name, h.since, h.capped, '{}'::jsonb AS more FROM @schema@.named_hold h
            UNION ALL
            SELECT 'consumer', c.* FROM @schema@._consumer_status() c
        ), shown AS (
            SELECT h.since, h.capped, h.name, h.more || jsonb_build_object(
                       'kind', h.kind, 'name', h.name, 'since', @schema@._audit_time(h.since), 'capped', h.capped,
                       'age_seconds', @schema@._seconds_since(h.since)) AS entry
            FROM holder h
        )
        SELECT jsonb_build_object(
            'retention', @schema@._get_setting('retention'),
            'retention_max', @schema@._get_setting('retention_max'),
            'holder', (array_agg(s.entry ORDER BY s.capped DESC, s.since, s.name)
                       FILTER (WHERE s.capped OR s.since < expired))[1],
            'capped', coalesce(bool_or(s.capped), false),
            'pruned_through', (SELECT @schema@._audit_time(p.through) FROM @schema@.pruned p),
            'holds', coalesce(jsonb_agg(s.entry ORDER BY s.since, s.name), '[]'))
        FROM shown s);
END
$$;
