-- Starts a run of verify. Returns its id, how many events in its scope are still queued, and the
-- ids of earlier runs that never ended.
CREATE OR REPLACE FUNCTION @schema@._verify_begin(since timestamptz, aggregate_type text, aggregate_id text) RETURNS json
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    scope @schema@.verify_run;
BEGIN
    PERFORM @schema@._check_name('aggregate_type', aggregate_type) WHERE aggregate_type IS NOT NULL;
    PERFORM @schema@._check_name('aggregate_id', aggregate_id) WHERE aggregate_id IS NOT NULL;
    INSERT INTO @schema@.verify_run
    VALUES (gen_random_uuid(), now(), since, _verify_begin.aggregate_type, _verify_begin.aggregate_id)
    RETURNING * INTO scope;
    RETURN json_build_object(
        'run', scope.id,
        'pending', (
            SELECT count(*) FROM @schema@._all_queued(NULL) q (event)
            WHERE scope.aggregate_type IS NULL OR (
                SELECT @schema@._verify_covers(scope, e.aggregate_type, e.aggregate_id)
                FROM @schema@.event e WHERE e.id = q.event)),
        'abandoned', ARRAY(SELECT r.id FROM @schema@.verify_run r WHERE r.started_at < now() - interval '24 hours'
                           LIMIT 100));
END
$$;
