-- Describes the captured table that a name means, as _find_tracked does; NULL if there is none. Its oid and name are
-- the source's. `last_position` is what _capture_snapshots needs from before the table is read.
CREATE OR REPLACE FUNCTION @schema@._find_captured(name text) RETURNS json
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT json_build_object(
        'oid', t.described -> 'oid', 'name', t.described -> 'name', 'aggregate_type', t.aggregate_type,
        'first_name', t.first_name, 'columns', c.names, 'ids', c.ids, 'key', c.keys, 'key_ids', t.described -> 'key',
        'shape', json_build_object('table', k.salt || '.' || (t.described ->> 'oid'), 'columns', c.shape),
        'untraced', array_remove(ARRAY[t.untraced], NULL), 'partitioned', t.described -> 'partitioned',
        'allowed', t.allowed, 'excluded', t.excluded, 'logged_columns', t.logged_columns,
        'backfill', t.backfill, 'backfill_key', t.backfill_key, 'backfill_rows', t.backfill_rows,
        'first_xid', t.first_xid,
        'capture', k.name, 'slot', k.slot, 'publication', k.publication, 'identity', k.identity,
        'max_event_bytes', @schema@._get_setting('max_event_bytes')::integer,
        'last_position', @schema@._last_position())
    FROM @schema@.captured t JOIN @schema@.capture k ON k.name = t.capture,
         LATERAL (SELECT array_agg(x.name ORDER BY x.id) AS names, array_agg(x.id ORDER BY x.id) AS ids,
                         array_agg(x.name ORDER BY x.key_place) FILTER (WHERE x.key_place IS NOT NULL) AS keys,
                         json_object_agg(x.name, json_build_array(x.id, x.type) ORDER BY x.id) AS shape
                  FROM @schema@._captured_columns(t) x WHERE x.carried) c
    WHERE t.aggregate_type = (SELECT @schema@._captured_type(_find_captured.name))
$$;
