-- Takes the next number and time of an aggregate whose counter has stopped counting (see _store_event), and which
-- the caller has locked. The first later transaction brings the counter up to date.
CREATE OR REPLACE FUNCTION @schema@._number_past_burst(aggregate_type text, aggregate_id text,
                                                       OUT ref bigint, OUT seq bigint, OUT uncounted boolean,
                                                       OUT created_at timestamptz)
LANGUAGE plpgsql @plan_in_order@ AS $$
DECLARE
    counted_at timestamptz;
BEGIN
    SELECT c.ref, greatest(c.last_seq, newest.seq), c.xact = pg_current_xact_id(), newest.created_at, c.last_at
    INTO ref, seq, uncounted, created_at, counted_at
    FROM @schema@._counter_of(_number_past_burst.aggregate_type, _number_past_burst.aggregate_id) c
    LEFT JOIN LATERAL (SELECT e.seq, e.created_at FROM @schema@.event e
                       WHERE e.ref = c.ref ORDER BY e.seq DESC LIMIT 1) newest ON true;
    created_at := greatest(@schema@._time_after(created_at), @schema@._time_after(counted_at));
    -- The newest event of this transaction cannot have been pruned.
    seq := 1 + CASE WHEN uncounted THEN seq ELSE @schema@._last_number(ref, seq) END;
    IF NOT uncounted THEN
        UPDATE @schema@.counter c SET last_seq = seq, xact = pg_current_xact_id(), burst = 1, last_at = created_at
        WHERE c.aggregate_type = _number_past_burst.aggregate_type COLLATE "C"
          AND c.aggregate_id = _number_past_burst.aggregate_id COLLATE "C";
    END IF;
END
$$;
