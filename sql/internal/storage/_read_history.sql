-- The body of history. STABLE, so that all of it sees one snapshot while pruning goes on.
CREATE OR REPLACE FUNCTION @schema@._read_history(aggregate_type text, aggregate_id text, after_seq bigint,
                                                  max_events bigint) RETURNS SETOF @schema@.history_entry
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp @plan_in_order@ AS $$
DECLARE
    own @schema@.counter := (SELECT c FROM @schema@._counter_of(_read_history.aggregate_type, _read_history.aggregate_id) c);
    gone @schema@.history_entry;
BEGIN
    PERFORM @schema@._check_name('aggregate_type', aggregate_type);
    PERFORM @schema@._check_name('aggregate_id', aggregate_id);
    IF (after_seq >= 0) IS NOT TRUE OR max_events < 0 THEN
        PERFORM @schema@._reject('after_seq and max_events', 'must be 0 or more');
    END IF;

    gone.state := 'pruned';
    gone.aggregate_seq := coalesce(
        (SELECT e.seq - 1 FROM @schema@.event e WHERE e.ref = own.ref AND e.seq > after_seq ORDER BY e.seq LIMIT 1),
        greatest(own.last_seq, (SELECT f.seq FROM @schema@.number_floor f WHERE f.ref = own.ref)));
    IF gone.aggregate_seq > after_seq THEN
        RETURN NEXT gone;
    END IF;
    RETURN QUERY
    SELECT v.aggregate_seq, v.state, v.event_id, v.event_type, v.payload, v.payload_bytes, v.content_type, v.headers,
           v.created_at, v.sent_at, v.stream, v.stream_seq, v.last_error, e.redacted_at
    FROM (SELECT x.seq, x.event_id, x.redacted_at FROM @schema@.event x
          WHERE x.ref = own.ref AND x.seq > after_seq ORDER BY x.seq LIMIT max_events) e,
    LATERAL (SELECT * FROM @schema@.events x WHERE x.event_id = e.event_id LIMIT 1) v
    ORDER BY e.seq;
END
$$;
