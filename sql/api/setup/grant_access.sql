-- Gives a role one level of access. Only the owner can call it.
CREATE OR REPLACE FUNCTION @schema@.grant_access(role text, level text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM @schema@._change_access(role, level, true);
END
$$;
