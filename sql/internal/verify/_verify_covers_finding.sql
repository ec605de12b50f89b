-- Whether a run that read a finding's stream from start_seq on has looked where it lies. Written to be inlined.
CREATE OR REPLACE FUNCTION @schema@._verify_covers_finding(scope @schema@.verify_run, start_seq bigint, f @schema@.finding)
RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT (scope.since IS NULL OR f.stream_seq >= start_seq)
       AND f.aggregate_type = coalesce(convert_to(scope.aggregate_type, 'UTF8'), f.aggregate_type)
       AND f.aggregate_id = coalesce(convert_to(scope.aggregate_id, 'UTF8'), f.aggregate_id)
$$;
