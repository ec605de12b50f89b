-- Gives a row to each stream in use that lacks one.
CREATE OR REPLACE FUNCTION @schema@._enlist_streams() RETURNS void
LANGUAGE sql AS $$
    SELECT @schema@._enlist_stream(wanted.name)
    FROM (SELECT @schema@._get_setting('stream') UNION SELECT r.stream FROM @schema@.routing r) wanted (name)
    WHERE wanted.name NOT IN (SELECT s.name FROM @schema@.stream s)
$$;
