-- Takes a level from a role for good, and returns whether it had it. Only the owner can call it.
CREATE OR REPLACE FUNCTION @schema@.revoke_access(role text, level text) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN @schema@._change_access(role, level, false);
END
$$;
