-- A number that changes when the server restarts or the outbox is loaded into another place. Cheap enough for each
-- emit, and written to be inlined.
CREATE OR REPLACE FUNCTION @schema@._server_key() RETURNS bigint
LANGUAGE sql STABLE AS $$
    SELECT hashfloat8extended(date_part('epoch', pg_postmaster_start_time() - timestamptz '2000-01-01Z'),
                              hashname(current_database()) # pg_relation_filenode('@schema@.home')::bigint)
$$;
