-- Locks an aggregate until the transaction ends, without taking a number. Creates its counter.
CREATE OR REPLACE FUNCTION @schema@._lock_counter(aggregate_type text, aggregate_id text) RETURNS @schema@.counter
LANGUAGE plpgsql @plan_by_index@ AS $$
DECLARE
    ignored boolean := @schema@._keep_in_step();
    locked @schema@.counter;
BEGIN
    LOOP
        SELECT * INTO locked FROM @schema@.counter c
        WHERE c.aggregate_type = _lock_counter.aggregate_type COLLATE "C"
          AND c.aggregate_id = _lock_counter.aggregate_id COLLATE "C"
        FOR NO KEY UPDATE;
        IF FOUND THEN
            RETURN locked;
        END IF;
        INSERT INTO @schema@.counter (last_seq, xact, burst, aggregate_type, aggregate_id)
        VALUES (0, pg_current_xact_id(), 0, _lock_counter.aggregate_type, _lock_counter.aggregate_id)
        ON CONFLICT DO NOTHING;
    END LOOP;
END
$$;
