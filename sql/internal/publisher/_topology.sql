-- All that a process needs to turn events into messages, as of one revision.
-- NULL when the seed rows were never there, as after a schema-only dump. After a truncation it puts them back.
CREATE OR REPLACE FUNCTION @schema@._topology() RETURNS json
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    -- Its locks keep a TRUNCATE out until the routes are read.
    IF NOT @schema@._reseed() THEN
        RAISE EXCEPTION 'outbox: seed rows are missing, because some of the outbox''s tables were emptied and others not'
            USING ERRCODE = 'object_not_in_prerequisite_state',
                  HINT = 'Empty the others too, or put the rows back with `outboxd migrate`.';
    END IF;
    RETURN (SELECT json_build_object(
        'revision', i.revision,
        'epoch', i.epoch,
        'inherited_through', i.inherited_through,
        'inherited_epoch', i.inherited_epoch,
        'lanes', @schema@._lane_count(),
        'installed_at_ms', floor(extract(epoch FROM i.installed_at) * 1000),
        'source', @schema@._get_setting('source'),
        'stream', @schema@._get_setting('stream'),
        'subject', @schema@._get_setting('subject'),
        'create_stream', @schema@._get_setting('create_stream')::boolean,
        'stream_replicas', coalesce(nullif(@schema@._get_setting('stream_replicas'), 'auto'), '0')::integer,
        'stream_max_age_ms',
            coalesce(floor(extract(epoch FROM @schema@._duration(@schema@._get_setting('stream_max_age'))) * 1000), 0),
        'stream_max_bytes', coalesce(@schema@._size_bytes(@schema@._get_setting('stream_max_bytes')), 0),
        'routes', (SELECT coalesce(json_agg(r), '[]') FROM @schema@.routing r),
        'streams', (SELECT json_agg(json_build_object('id', s.id, 'name', s.name, 'era', s.era, 'state', s.state)
                                    ORDER BY s.id) FROM @schema@.stream s))
    FROM @schema@.instance i
    WHERE @schema@._get_setting('source') IS NOT NULL
      AND EXISTS (SELECT FROM @schema@.lane) AND EXISTS (SELECT FROM @schema@.stream));
END
$$;
