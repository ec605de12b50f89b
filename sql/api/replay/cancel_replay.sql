-- Ends a replay early. The batch that is queued already still goes out. False if it is not running.
CREATE OR REPLACE FUNCTION @schema@.cancel_replay(id bigint) RETURNS boolean
LANGUAGE sql STRICT SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT @schema@._replay_end(id, 'replay_cancelled')
$$;
