-- Unties the outbox from its NATS system, as if it had never seen one.
CREATE OR REPLACE FUNCTION outbox.forget_nats() RETURNS void
LANGUAGE sql AS $$
    DELETE FROM outbox.nats_site;
    DELETE FROM outbox.stream_seen;
$$;
