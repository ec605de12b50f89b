-- Gives a role one level of access. Only the owner can call it.
CREATE OR REPLACE FUNCTION outbox.grant_access(role text, level text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM outbox.change_access(role, level, true);
END
$$;
