-- Describes the tracked table that a name on the command line means: its aggregate type, or its name with or
-- without its schema and quotes, and in any letter case as long as only one table fits.
CREATE OR REPLACE FUNCTION @schema@._find_tracked(name text) RETURNS json
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    matches regclass[];
    choice jsonb;
    carried record;
BEGIN
    SELECT array_agg(t.rel) INTO matches FROM @schema@.tracked t JOIN pg_class c ON c.oid = t.rel
    WHERE t.aggregate_type = name COLLATE "C" AND NOT t.adopted;
    IF matches IS NULL THEN
        SELECT array_agg(DISTINCT t.rel) INTO matches
        FROM @schema@.tracked t JOIN pg_class c ON c.oid = t.rel JOIN pg_namespace n ON n.oid = c.relnamespace,
             unnest(ARRAY[t.aggregate_type, n.nspname || '.' || c.relname, c.relname::text,
                          substr(t.aggregate_type, strpos(t.aggregate_type, '.') + 1)]) WITH ORDINALITY s (spelling, kind),
             LATERAL (SELECT CASE WHEN spelling = name THEN 0 WHEN spelling = replace(name, '"', '') THEN 1
                                  WHEN t.rel::text = name THEN 1
                                  WHEN lower(spelling COLLATE "default") = lower(replace(name, '"', '')) THEN 2
                             END + CASE WHEN kind = 4 THEN 3 ELSE 0 END) fit (distance)
        WHERE NOT t.adopted AND fit.distance IS NOT NULL
        GROUP BY fit.distance ORDER BY fit.distance LIMIT 1;
    END IF;
    IF matches IS NULL THEN
        PERFORM @schema@._reject(format('no tracked table is named %L.', name), coalesce(
            'These are tracked: ' || (SELECT string_agg(t.aggregate_type, ', ' ORDER BY t.aggregate_type)
                                      FROM @schema@.tracked t WHERE NOT t.adopted),
            'Start with: SELECT @schema@.track(''TABLE'')'));
    ELSIF cardinality(matches) > 1 THEN
        PERFORM @schema@._reject(quote_literal(name), 'could mean any of ' || array_to_string(matches, ', '));
    END IF;
    choice := @schema@._present_choice(matches[1], (@schema@._tracked_table(matches[1])).choice);
    PERFORM @schema@._check_key(matches[1], choice);
    carried := @schema@._row_sql(matches[1], choice, NULL, 'r');
    RETURN (SELECT json_build_object(
                'oid', c.oid::bigint, 'name', t.rel::text, 'aggregate_type', t.aggregate_type,
                'columns', carried.names, 'key', carried.keys, 'shape', carried.shape,
                'untraced', coalesce((@schema@._open_span(t)).changes, '{}'),
                'backfill', CASE WHEN b.started_at IS NULL THEN 'none'
                                 WHEN b.finished_at IS NULL THEN 'running' ELSE 'finished' END)
            FROM @schema@.tracked t JOIN pg_class c ON c.oid = t.rel
            LEFT JOIN @schema@.backfill b USING (aggregate_type) WHERE t.rel = matches[1]);
END
$$;
