-- How the outbox stands: backlog, parked events, streams, publishers, lanes, and the last checks.
-- It does bounded work and takes no row lock. Each list of events holds at most `list_limit`.
-- docs/operations.md describes the result.
CREATE OR REPLACE FUNCTION @schema@.status(list_limit integer DEFAULT 20) RETURNS jsonb
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET timezone = 'UTC' SET jit = off
SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    backlog record;
    parked record;
    waiting record;
    oldest timestamptz;
    publishers jsonb := '[]';
    live uuid[];
BEGIN
    IF list_limit IS NULL OR list_limit NOT BETWEEN 0 AND 1000 THEN
        PERFORM @schema@._reject('list_limit', 'must be from 0 to 1000');
    END IF;
    backlog := @schema@._status_backlog();
    parked := @schema@._status_isolated(true, list_limit);
    waiting := @schema@._status_isolated(false, list_limit);
    -- A sample would miss the few old events that are stuck, which are the ones that matter.
    oldest := @schema@._created_at_of(least(backlog.oldest, parked.oldest, waiting.oldest));

    -- A standby cannot read unlogged tables, and has no publishers.
    IF NOT pg_is_in_recovery() THEN
        SELECT array_agg(p.id), coalesce(jsonb_agg(jsonb_build_object(
            'id', p.id, 'name', p.name, 'version', p.version, 'joined_at', @schema@._audit_time(p.joined_at),
            'expires_at', @schema@._audit_time(p.expires_at), 'age_seconds', @schema@._seconds_since(p.joined_at),
            'ready', p.ready, 'problem', p.notes ->> 'problem',
            'lanes', ARRAY(SELECT l.lane FROM @schema@.lane l WHERE l.holder = p.id ORDER BY 1))
            ORDER BY p.joined_at, p.id), '[]')
        INTO live, publishers FROM @schema@.publisher p WHERE p.expires_at > statement_timestamp();
    END IF;

    RETURN jsonb_build_object(
        'time', @schema@._audit_time(statement_timestamp()),
        'source', @schema@._get_setting('source'),
        'home', @schema@._home_status(),
        'epoch', (SELECT i.epoch FROM @schema@.instance i),
        'backlog', jsonb_build_object(
            'events', greatest((SELECT sum(n) FROM unnest(backlog.by_lane) n), parked.total + waiting.total),
            'resends', backlog.resends, 'estimated', backlog.estimated,
            'oldest_created_at', @schema@._audit_time(oldest),
            'oldest_age_seconds', coalesce(@schema@._seconds_since(oldest), 0)),
        'parked', jsonb_build_object('count', parked.total, 'estimated', parked.estimated, 'events', parked.listed),
        'waiting', jsonb_build_object('count', waiting.total, 'estimated', waiting.estimated,
                                      'aggregates', waiting.listed),
        'streams', (
            SELECT coalesce(jsonb_agg(jsonb_build_object(
                'name', s.name, 'state', s.state, 'losses', s.era, 'in_use', u.in_use,
                -- Nothing tries a stream that is out of use, so nothing would ever clear its error.
                'last_error', CASE WHEN u.in_use THEN s.last_error END,
                'lost_from', CASE WHEN s.state <> 'ok' THEN s.lost_from END) ORDER BY s.id), '[]')
            FROM @schema@.stream s, LATERAL (
                SELECT s.name = @schema@._get_setting('stream') OR s.name IN (SELECT r.stream FROM @schema@.routing r)
            ) u (in_use)),
        'publishers', publishers,
        'lanes', (
            SELECT jsonb_agg(jsonb_build_object(
                'lane', n, 'holder', CASE WHEN l.holder = ANY (live) THEN l.holder END,
                'backlog', backlog.by_lane[n]) ORDER BY n)
            FROM generate_series(0, @schema@._lane_count() - 1) n LEFT JOIN @schema@.lane l ON l.lane = n),
        'verify', @schema@.verify_status(),
        'erasure', @schema@.erasure_status(),
        'replays', @schema@.replay_status(),
        'retention', @schema@.retention_status() || jsonb_build_object(
            'retention_max_seconds', extract(epoch FROM @schema@._duration(@schema@._get_setting('retention_max')))::float8),
        'capture', @schema@.capture_status(),
        'mirrors', @schema@.mirror_status(),
        'reconcile', @schema@.reconcile_status(),
        'tracking_problems', @schema@.tracking_problems());
END
$$;
