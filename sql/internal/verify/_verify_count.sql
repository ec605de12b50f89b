-- How many deliveries in a run's scope a stream should hold from a sequence on: what stays
-- unchecked when it cannot be read.
CREATE OR REPLACE FUNCTION @schema@._verify_count(run uuid, stream smallint, first_seq bigint) RETURNS bigint
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    scope @schema@.verify_run := @schema@._verify_scope(run);
BEGIN
    RETURN (SELECT count(*) FROM @schema@._receipts_between(stream, first_seq, @highest@) r
            WHERE (scope.aggregate_type IS NULL OR (
                  SELECT @schema@._verify_covers(scope, e.aggregate_type, e.aggregate_id)
                  FROM @schema@.event e WHERE e.id = r.event)));
END
$$;
