-- Ends a run's resolution, and returns how many findings are still open. A run without `since` has seen all
-- copies of the redacted events that it named, so those that have no open finding left are erased.
-- Access: operator
CREATE OR REPLACE FUNCTION outbox.verify_settled(run uuid) RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    scope outbox.verify_run := outbox.verify_scope(run);
BEGIN
    DELETE FROM outbox.unerased u WHERE scope.since IS NULL AND ((u.event_id, u.stream) IN (
        SELECT s.event_id, s.stream FROM outbox.suspect s WHERE s.run = scope.id AND s.kind = 'unerased'
        EXCEPT SELECT f.event_id, f.stream FROM outbox.finding f WHERE f.kind = 'unerased')) IS TRUE;
    RETURN outbox.verify_recount();
END
$$;
