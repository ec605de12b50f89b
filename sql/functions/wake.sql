-- Makes idle publishers look closely until this transaction has ended. They watch the position.
CREATE OR REPLACE FUNCTION outbox.wake() RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_current_xact_id(), outbox.keep_in_step();
    IF nextval('outbox.position') <= pg_sequence_last_value('outbox.bell') THEN
        PERFORM outbox.ring();
    END IF;
END
$$;
