-- The aggregates that are parked, or else those whose next event is being retried: how many (beyond
-- 1,000 from a sample), the first `list_limit` of them, and the lowest internal id among the
-- events of the counted ones that were never sent.
CREATE OR REPLACE FUNCTION @schema@._status_isolated(parked boolean, list_limit integer, OUT total bigint,
                                                     OUT estimated boolean, OUT listed jsonb, OUT oldest bigint)
LANGUAGE plpgsql STABLE @plan_in_order@ AS $$
DECLARE
    most constant integer := 1000;
    seen @schema@.isolated[];
    percent real;
BEGIN
    IF parked THEN
        seen := ARRAY(SELECT a FROM @schema@.isolated a WHERE a.retry_at IS NULL ORDER BY a.since LIMIT most + 1);
    ELSE
        seen := ARRAY(SELECT a FROM @schema@.isolated a WHERE a.retry_at IS NOT NULL AND a.stream > 0
                      ORDER BY a.stream, a.lane, a.retry_at LIMIT most + 1);
    END IF;

    -- A row outlives its failure until the aggregate has caught up, so ask whether that event is still queued.
    WITH stuck AS (
        SELECT a.*, q.event, q.generation FROM unnest(seen) a,
        LATERAL (SELECT x.event, x.generation FROM @schema@._queued x WHERE x.ref = a.ref AND x.seq = a.seq LIMIT 1) q
    )
    SELECT count(*), min(stuck.event) FILTER (WHERE stuck.generation = 0), (
        SELECT coalesce(jsonb_agg(
            jsonb_build_object('event_id', e.event_id, 'aggregate_type', e.aggregate_type,
                               'aggregate_id', e.aggregate_id, 'aggregate_seq', s.seq, 'event_type', e.event_type,
                               'created_at', @schema@._audit_time(e.created_at), 'since', @schema@._audit_time(s.since),
                               'age_seconds', @schema@._seconds_since(s.since), 'last_error', s.reason)
            || CASE WHEN parked THEN '{}' ELSE jsonb_build_object(
                   'stream', (SELECT t.name FROM @schema@.stream t WHERE t.id = s.stream),
                   'attempts', s.attempts + 1, 'retry_at', @schema@._audit_time(s.retry_at)) END
            ORDER BY s.since, s.event), '[]')
        FROM (SELECT * FROM stuck ORDER BY since, event LIMIT list_limit) s,
        LATERAL (SELECT x.event_id, x.aggregate_type, x.aggregate_id, x.event_type, x.created_at
                 FROM @schema@.event x WHERE x.id = s.event LIMIT 1) e)
    INTO total, oldest, listed FROM stuck;

    estimated := false;
    IF cardinality(seen) > most AND total > 0 THEN
        percent := @schema@._sample_percent('@schema@.isolated');
        estimated := percent < 100 OR total <= most;
        SELECT greatest(total, round(count(*) * 100 / percent::float8 * total / cardinality(seen))) INTO total
        FROM @schema@.isolated a TABLESAMPLE SYSTEM (percent) REPEATABLE (0)
        WHERE CASE WHEN parked THEN a.retry_at IS NULL ELSE a.retry_at IS NOT NULL AND a.stream > 0 END;
    END IF;
END
$$;
