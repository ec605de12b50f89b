-- Takes the next number and time of an aggregate whose counter has stopped counting (see _store_event).
-- The first later transaction brings the counter up to date.
CREATE OR REPLACE FUNCTION @schema@._number_past_burst(aggregate_type text, aggregate_id text,
                                                       OUT ref bigint, OUT seq bigint, OUT uncounted boolean,
                                                       OUT created_at timestamptz)
LANGUAGE plpgsql @plan_by_index@ AS $$
DECLARE
    locked @schema@.counter := @schema@._lock_counter(aggregate_type, aggregate_id);
BEGIN
    ref := locked.ref;
    seq := @schema@._last_number(locked.ref, locked.last_seq) + 1;
    created_at := greatest(@schema@._next_time(locked.ref), @schema@._time_after(locked.last_at));
    uncounted := locked.xact = pg_current_xact_id();
    IF NOT uncounted THEN
        UPDATE @schema@.counter c SET last_seq = seq, xact = pg_current_xact_id(), burst = 1, last_at = created_at
        WHERE c.aggregate_type = locked.aggregate_type AND c.aggregate_id = locked.aggregate_id;
    END IF;
END
$$;
