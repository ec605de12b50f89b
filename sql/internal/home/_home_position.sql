-- Where the home check reads a stream: whatever a restore made the database forget was stored after `after`.
-- With nothing recorded, it is what was stored since `since_us`; a source set by hand may be older than the outbox.
CREATE OR REPLACE FUNCTION @schema@._home_position(stream smallint) RETURNS json
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT json_build_object(
        'after', greatest((@schema@._receipt_before(stream, @highest@, NULL) ->> 'stream_seq')::bigint,
                          (SELECT max(c.stream_seq) FROM @schema@.checkpoint c WHERE c.stream = _home_position.stream), 0),
        -- The hour allows for two clocks.
        'since_us', (SELECT floor(extract(epoch FROM i.installed_at - interval '1 hour') * 1e6) FROM @schema@.instance i
                     WHERE NOT EXISTS (SELECT FROM @schema@.journal j WHERE @schema@._changes_source(j))))
$$;
