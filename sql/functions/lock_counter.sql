-- Locks an aggregate until the transaction ends, without taking a number. Creates its counter.
CREATE OR REPLACE FUNCTION outbox.lock_counter(aggregate_type text, aggregate_id text) RETURNS outbox.counter
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
DECLARE
    ignored boolean := outbox.keep_in_step();
    locked outbox.counter;
BEGIN
    LOOP
        SELECT * INTO locked FROM outbox.counter c
        WHERE c.aggregate_type = lock_counter.aggregate_type COLLATE "C"
          AND c.aggregate_id = lock_counter.aggregate_id COLLATE "C"
        FOR NO KEY UPDATE;
        IF FOUND THEN
            RETURN locked;
        END IF;
        INSERT INTO outbox.counter (last_seq, xact, burst, aggregate_type, aggregate_id)
        VALUES (0, pg_current_xact_id(), 0, lock_counter.aggregate_type, lock_counter.aggregate_id)
        ON CONFLICT DO NOTHING;
    END LOOP;
END
$$;
