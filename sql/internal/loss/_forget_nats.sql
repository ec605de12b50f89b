-- Unties the outbox from its NATS system, as if it had never seen one.
CREATE OR REPLACE FUNCTION @schema@._forget_nats() RETURNS void
LANGUAGE sql AS $$
    DELETE FROM @schema@.nats_site;
    DELETE FROM @schema@.stream_seen;
$$;
