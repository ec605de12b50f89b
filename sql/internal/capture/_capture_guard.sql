-- Raises in a database that may be a copy of the outbox: it would take the original's changes out of the slot.
CREATE OR REPLACE FUNCTION @schema@._capture_guard() RETURNS void
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF @schema@._home_doubt() IS NOT NULL THEN
        PERFORM @schema@._require_home();
    END IF;
END
$$;
