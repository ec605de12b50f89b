-- Call it before drawing from any sequence. True always, so that an assignment can call it. Written to be inlined.
CREATE OR REPLACE FUNCTION outbox.keep_in_step() RETURNS boolean
LANGUAGE sql AS $$
    SELECT CASE WHEN pg_sequence_last_value('outbox.in_step') = outbox.server_key() THEN true
                ELSE outbox.catch_up() IS NOT NULL END
$$;
