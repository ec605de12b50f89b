-- Ends a run's resolution, and returns how many findings are still open. A run without `since` has seen all
-- copies of the redacted events that it named, so those that have no open finding left are erased.
CREATE OR REPLACE FUNCTION @schema@._verify_settled(run uuid) RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    scope @schema@.verify_run := @schema@._verify_scope(run);
BEGIN
    DELETE FROM @schema@.unerased u WHERE scope.since IS NULL AND ((u.event_id, u.stream) IN (
        SELECT s.event_id, s.stream FROM @schema@.suspect s WHERE s.run = scope.id AND s.kind = 'unerased'
        EXCEPT SELECT f.event_id, f.stream FROM @schema@.finding f WHERE f.kind = 'unerased')) IS TRUE;
    RETURN @schema@._verify_recount();
END
$$;
