-- Takes the next number and time of an aggregate whose counter has stopped counting (see store).
-- The first later transaction brings the counter up to date.
CREATE OR REPLACE FUNCTION outbox.number_past_burst(aggregate_type text, aggregate_id text,
                                                    OUT ref bigint, OUT seq bigint, OUT uncounted boolean,
                                                    OUT created_at timestamptz)
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
DECLARE
    locked outbox.counter := outbox.lock_counter(aggregate_type, aggregate_id);
BEGIN
    ref := locked.ref;
    seq := outbox.last_number(locked.ref, locked.last_seq) + 1;
    created_at := greatest(outbox.next_time(locked.ref), outbox.time_after(locked.last_at));
    uncounted := locked.xact = pg_current_xact_id();
    IF NOT uncounted THEN
        UPDATE outbox.counter c SET last_seq = seq, xact = pg_current_xact_id(), burst = 1, last_at = created_at
        WHERE c.aggregate_type = locked.aggregate_type AND c.aggregate_id = locked.aggregate_id;
    END IF;
END
$$;
