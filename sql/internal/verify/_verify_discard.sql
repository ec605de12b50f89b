-- Removes a batch of a run's suspects, and returns how many. Given a stream, those that came from
-- reading it. Given NULL, any, and the run itself after the last.
CREATE OR REPLACE FUNCTION @schema@._verify_discard(run uuid, stream smallint) RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp @plan_in_order@ AS $$
DECLARE
    removed bigint;
BEGIN
    DELETE FROM @schema@.suspect WHERE ctid = ANY (ARRAY(
        SELECT s.ctid FROM @schema@.suspect s
        WHERE s.run = _verify_discard.run
          AND (_verify_discard.stream IS NULL OR (s.stream = _verify_discard.stream AND s.stream_seq IS NOT NULL))
        ORDER BY s.id LIMIT 20000));
    GET DIAGNOSTICS removed = ROW_COUNT;
    IF removed = 0 AND stream IS NULL THEN
        DELETE FROM @schema@.verify_run r WHERE r.id = run;
    END IF;
    RETURN removed;
END
$$;
