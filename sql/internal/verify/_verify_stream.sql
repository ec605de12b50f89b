-- What the database says of a stream: its state and era, its highest receipt (`top`), the sequence
-- at which a run's `since` begins (`start`), the values of ce-source that this outbox has used, and
-- whether it has findings or copies of redacted events that are still `open`.
-- Read this before asking the stream for its end: then a `top` beyond that end is a loss, and no race.
CREATE OR REPLACE FUNCTION @schema@._verify_stream(run uuid, stream smallint) RETURNS json
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp @plan_in_order@ AS $$
DECLARE
    scope @schema@.verify_run := @schema@._verify_scope(run);
    top json := @schema@._receipt_before(stream, @highest@, NULL);
    low bigint := 1;
    high bigint := coalesce((top ->> 'stream_seq')::bigint, 0) + 1;
    middle bigint;
    has_open boolean := EXISTS (SELECT FROM @schema@.finding f WHERE f.stream = _verify_stream.stream)
                        OR EXISTS (SELECT FROM @schema@.unerased u WHERE u.stream = _verify_stream.stream);
BEGIN
    WHILE scope.since IS NOT NULL AND low < high LOOP
        middle := (low + high) / 2;
        IF (SELECT r.sent_at < scope.since FROM @schema@._first_receipts(stream, middle, @highest@, 1) r) THEN
            low := middle + 1;
        ELSE
            high := middle;
        END IF;
    END LOOP;
    RETURN (SELECT json_build_object('state', s.state, 'era', s.era, 'top', top, 'start', low,
                                     'sources', @schema@._sources(), 'open', has_open)
            FROM @schema@.stream s WHERE s.id = stream);
END
$$;
