-- Gives a row to each stream in use that lacks one.
CREATE OR REPLACE FUNCTION outbox.enlist_streams() RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM outbox.enlist_stream(wanted.name)
    FROM (SELECT outbox.get_setting('stream') UNION SELECT r.stream FROM outbox.routing r) wanted (name)
    WHERE wanted.name NOT IN (SELECT s.name FROM outbox.stream s);
END
$$;
