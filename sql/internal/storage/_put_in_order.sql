-- Moves an aggregate's newest change ahead of the change that starts from its `after`, if this
-- transaction stored one with a number above `seen`. Only contents move, and only among events that
-- nobody else can see yet, so numbers, positions and times keep rising together.
CREATE OR REPLACE FUNCTION @schema@._put_in_order(aggregate_type text, aggregate_id text, after text, seen bigint)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    own @schema@.counter := (SELECT c FROM @schema@._counter_of(_put_in_order.aggregate_type, _put_in_order.aggregate_id) c);
    newest bigint;
    place bigint;
BEGIN
    -- At other levels, the numbers above `seen` may be those of transactions that committed meanwhile.
    seen := CASE WHEN current_setting('transaction_isolation') = 'serializable' THEN coalesce(seen, 0)
                 ELSE greatest(seen, own.last_seq - own.burst) END;
    -- The counter settles the usual case.
    IF own.burst < 32 AND own.last_seq = seen + 1 THEN
        RETURN;
    END IF;
    newest := @schema@._last_number(own.ref, own.last_seq);
    SELECT e.seq INTO place FROM @schema@.event e
    WHERE e.ref = own.ref AND e.seq > seen AND e.seq < newest
      AND CASE WHEN after IS NULL THEN e.event_type = 'inserted'
               ELSE position(convert_to(',"before":' || after || ',"after":', 'UTF8') IN e.payload) > 0
                    OR position(convert_to(@schema@._before_digest(after), 'UTF8') IN e.payload) > 0 END
    ORDER BY e.seq LIMIT 1;
    IF FOUND THEN
        UPDATE @schema@.event e
        SET (event_type, payload) = (
            SELECT f.event_type, f.payload FROM @schema@.event f
            WHERE f.ref = e.ref AND f.seq = CASE WHEN e.seq = place THEN newest ELSE e.seq - 1 END)
        WHERE e.ref = own.ref AND e.seq >= place;
    END IF;
END
$$;
