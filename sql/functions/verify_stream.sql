-- What the database says of a stream: its state and era, its highest receipt (`top`), the sequence
-- at which a run's `since` begins (`start`), the values of ce-source that this outbox has used, and
-- whether it has findings or copies of redacted events that are still `open`.
-- Read this before asking the stream for its end: then a `top` beyond that end is a loss, and no race.
-- Access: operator publisher
CREATE OR REPLACE FUNCTION outbox.verify_stream(run uuid, stream smallint) RETURNS json
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    scope outbox.verify_run := outbox.verify_scope(run);
    top json := outbox.relay_receipt(stream, 9223372036854775807, NULL);
    low bigint := 1;
    high bigint := coalesce((top ->> 'stream_seq')::bigint, 0) + 1;
    middle bigint;
    has_open boolean := EXISTS (SELECT FROM outbox.finding f WHERE f.stream = verify_stream.stream)
                        OR EXISTS (SELECT FROM outbox.unerased u WHERE u.stream = verify_stream.stream);
BEGIN
    WHILE scope.since IS NOT NULL AND low < high LOOP
        middle := (low + high) / 2;
        IF (SELECT r.sent_at < scope.since FROM outbox.receipt r
            WHERE r.stream = verify_stream.stream AND r.stream_seq >= middle AND NOT r.lost
            ORDER BY r.stream_seq LIMIT 1)
        THEN
            low := middle + 1;
        ELSE
            high := middle;
        END IF;
    END LOOP;
    RETURN (SELECT json_build_object('state', s.state, 'era', s.era, 'top', top, 'start', low,
                                     'sources', outbox.sources(), 'open', has_open)
            FROM outbox.stream s WHERE s.id = stream);
END
$$;
