-- A number that changes when the server restarts or the outbox is loaded into another place. Cheap enough for each
-- emit, and written to be inlined.
CREATE OR REPLACE FUNCTION @schema@._server_key() RETURNS bigint
LANGUAGE sql STABLE AS $$
    SELECT @schema@._run_key() # pg_relation_filenode('@schema@.home')::bigint
$$;
