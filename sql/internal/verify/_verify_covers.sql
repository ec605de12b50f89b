-- Whether an aggregate passes a run's filter. Written to be inlined.
CREATE OR REPLACE FUNCTION @schema@._verify_covers(scope @schema@.verify_run, aggregate_type text, aggregate_id text)
RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT aggregate_type = coalesce(scope.aggregate_type, aggregate_type)
       AND aggregate_id = coalesce(scope.aggregate_id, aggregate_id)
$$;
