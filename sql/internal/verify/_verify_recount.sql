-- Brings verify_result up to date with what is still open, and returns the number of findings.
CREATE OR REPLACE FUNCTION @schema@._verify_recount() RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE
    listed bigint;
    still_open bigint;
BEGIN
    -- Lock first and count afterwards, so that the later of two runs counts what both found.
    PERFORM FROM @schema@.verify_result FOR UPDATE;
    listed := (SELECT count(*) FROM @schema@.finding);
    UPDATE @schema@.verify_result r
    SET findings = greatest(listed, r.unlisted),
        unchecked = (SELECT coalesce(sum(u.unchecked), 0) FROM @schema@.unverified u),
        ok = greatest(listed, r.unlisted) = 0 AND NOT EXISTS (SELECT FROM @schema@.unverified)
             AND NOT EXISTS (SELECT FROM @schema@.stream s WHERE s.state = 'halted')
    RETURNING r.findings INTO still_open;
    RETURN coalesce(still_open, 0);
END
$$;
