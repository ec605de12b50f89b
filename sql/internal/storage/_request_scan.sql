-- Draws a position, which makes publishers scan until this transaction has ended.
CREATE OR REPLACE FUNCTION @schema@._request_scan() RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_current_xact_id(), @schema@._keep_in_step();
    IF nextval('@schema@.position') <= pg_sequence_last_value('@schema@.bell') THEN
        PERFORM @schema@._notify_publishers();
    END IF;
END
$$;
