-- The row of a run. Raises an error if it is gone, and with it whatever the run had found.
CREATE OR REPLACE FUNCTION @schema@._verify_scope(run uuid) RETURNS @schema@.verify_run
LANGUAGE plpgsql STABLE AS $$
DECLARE
    scope @schema@.verify_run;
BEGIN
    SELECT * INTO scope FROM @schema@.verify_run r WHERE r.id = run;
    IF NOT FOUND THEN
        RAISE EXCEPTION 'outbox: this verify has lost its notes, by a crash of PostgreSQL or by lasting over a day'
            USING ERRCODE = 'object_not_in_prerequisite_state', HINT = 'Run it again.';
    END IF;
    RETURN scope;
END
$$;
