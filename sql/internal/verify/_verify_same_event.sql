-- The suspects of an event, in the same run and stream as `s`. Written to be inlined. OFFSET
-- makes it a lookup by event, whatever the statistics say of a table that was empty just now.
CREATE OR REPLACE FUNCTION @schema@._verify_same_event(s @schema@.suspect, event bigint) RETURNS SETOF @schema@.suspect
LANGUAGE sql STABLE AS $$
    SELECT * FROM (SELECT * FROM @schema@.suspect o WHERE o.event = _verify_same_event.event OFFSET 0) o
    WHERE o.run = s.run AND o.stream = s.stream
$$;
