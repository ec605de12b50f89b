-- All that a process needs to turn events into messages, as of one revision.
-- NULL when the seed rows are gone.
-- Access: operator publisher
CREATE OR REPLACE FUNCTION outbox.topology() RETURNS json
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT json_build_object(
        'revision', i.revision,
        'epoch', i.epoch,
        'inherited_through', i.inherited_through,
        'inherited_epoch', i.inherited_epoch,
        'lanes', outbox.lane_count(),
        'installed_at_ms', floor(extract(epoch FROM i.installed_at) * 1000),
        'source', outbox.get_setting('source'),
        'stream', outbox.get_setting('stream'),
        'subject', outbox.get_setting('subject'),
        'create_stream', outbox.get_setting('create_stream')::boolean,
        'stream_replicas', coalesce(nullif(outbox.get_setting('stream_replicas'), 'auto'), '0')::integer,
        'stream_max_age_ms',
            coalesce(floor(extract(epoch FROM outbox.duration(outbox.get_setting('stream_max_age'))) * 1000), 0),
        'stream_max_bytes', coalesce(outbox.size_bytes(outbox.get_setting('stream_max_bytes')), 0),
        'routes', (SELECT coalesce(json_agg(r), '[]') FROM outbox.routing r),
        'streams', (SELECT json_agg(json_build_object('id', s.id, 'name', s.name, 'era', s.era, 'state', s.state)
                                    ORDER BY s.id) FROM outbox.stream s))
    FROM outbox.instance i
    WHERE outbox.get_setting('source') IS NOT NULL
      AND EXISTS (SELECT FROM outbox.lane) AND EXISTS (SELECT FROM outbox.stream));
END
$$;
