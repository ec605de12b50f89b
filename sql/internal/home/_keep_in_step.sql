-- Call it before drawing from any sequence. True always, so that an assignment can call it. Written to be inlined.
CREATE OR REPLACE FUNCTION @schema@._keep_in_step() RETURNS boolean
LANGUAGE sql AS $$
    SELECT CASE WHEN pg_sequence_last_value('@schema@.in_step') = @schema@._server_key() THEN true
                ELSE @schema@._catch_up() IS NOT NULL END
$$;
