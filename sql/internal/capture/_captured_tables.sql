-- What _find_captured gives, for all tables of a capture, or with NULL of every capture.
CREATE OR REPLACE FUNCTION @schema@._captured_tables(capture text DEFAULT NULL) RETURNS json
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT coalesce(json_agg(@schema@._find_captured(t.aggregate_type) ORDER BY t.aggregate_type), '[]')
    FROM @schema@.captured t WHERE t.capture = coalesce(_captured_tables.capture, t.capture)
$$;
