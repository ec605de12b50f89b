-- Gives a stream its row, and frees the aggregates that wait for one, as routes have changed.
CREATE OR REPLACE FUNCTION @schema@._enlist_stream(name text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    -- First, for its row lock: two callers must not pick the same id.
    PERFORM @schema@._raise_revision();
    IF NOT EXISTS (SELECT FROM @schema@.stream s WHERE s.name = _enlist_stream.name) THEN
        IF (SELECT max(s.id) FROM @schema@.stream s) >= 255 THEN
            PERFORM @schema@._reject('stream', 'would be the 256th of this outbox, and the limit is 255');
        END IF;
        INSERT INTO @schema@.stream (id, name) SELECT coalesce(max(s.id), 0) + 1, _enlist_stream.name FROM @schema@.stream s;
    END IF;
    PERFORM @schema@._stop_waiting_for_streams();
END
$$;
