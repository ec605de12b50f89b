-- The unfinished replays, oldest first.
CREATE OR REPLACE FUNCTION @schema@.replay_status() RETURNS jsonb
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT coalesce(jsonb_agg(jsonb_build_object(
        'id', j.id, 'created_at', @schema@._audit_time(j.created_at),
        'events', j.events, 'queued', j.queued, 'done', j.done, 'last_error', j.last_error,
        'aggregate_type', j.aggregate_type, 'aggregate_id', j.aggregate_id, 'event_type', j.event_type,
        'since', @schema@._audit_time(j.since), 'until', @schema@._audit_time(j.until)) ORDER BY j.id), '[]')
        FROM @schema@.replay_job j);
END
$$;
