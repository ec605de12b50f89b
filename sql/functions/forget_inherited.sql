-- Deletes all that a copy holds of the original's events, and returns how many there were. The events that were emitted
-- here and are still to be sent stay. They are numbered from 1, as consumers expect of a new source.
CREATE OR REPLACE FUNCTION outbox.forget_inherited() RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE
    arrived bigint := pg_sequence_last_value('outbox.arrived');
    forgotten bigint;
BEGIN
    -- Where the first emit left no mark, as after a load into tables that were in use, all counts as inherited.
    IF pg_sequence_last_value('outbox.arrived_in') IS DISTINCT FROM outbox.home_key() THEN
        arrived := outbox.relay_peek();
    END IF;
    LOCK TABLE outbox.counter IN EXCLUSIVE MODE;
    DELETE FROM outbox.queue q WHERE q.event <= arrived OR q.generation > 0;
    DELETE FROM outbox.event e WHERE NOT EXISTS (SELECT FROM outbox.queue q WHERE q.event = e.id);
    GET DIAGNOSTICS forgotten = ROW_COUNT;
    DELETE FROM outbox.counter c WHERE NOT EXISTS (SELECT FROM outbox.queue q WHERE q.ref = c.ref);

    -- By way of negative numbers, since the keys are checked row by row.
    UPDATE outbox.event e SET seq = -n.seq, uncounted = false
    FROM (SELECT x.id, row_number() OVER (PARTITION BY x.ref ORDER BY x.seq) AS seq FROM outbox.event x) n WHERE n.id = e.id;
    UPDATE outbox.queue q SET seq = e.seq FROM outbox.event e WHERE e.id = q.event;
    UPDATE outbox.event SET seq = -seq;
    UPDATE outbox.queue SET seq = -seq;
    UPDATE outbox.counter c SET last_seq = (SELECT max(e.seq) FROM outbox.event e WHERE e.ref = c.ref), burst = 1;

    DELETE FROM outbox.receipt;
    DELETE FROM outbox.aside;
    DELETE FROM outbox.number_floor;
    DELETE FROM outbox.replay_job;
    DELETE FROM outbox.named_hold;
    DELETE FROM outbox.prune_front;
    DELETE FROM outbox.prune_leftover;
    DELETE FROM outbox.prune_mark;
    DELETE FROM outbox.waiver;
    DELETE FROM outbox.verify_result;
    DELETE FROM outbox.finding;
    DELETE FROM outbox.unverified;
    DELETE FROM outbox.expired;
    DELETE FROM outbox.erasure;
    DELETE FROM outbox.unerased;
    DELETE FROM outbox.backfill;
    DELETE FROM outbox.backfill_range;
    DELETE FROM outbox.reconciled;
    UPDATE outbox.pruned SET through = DEFAULT;
    UPDATE outbox.tracked SET since = now();
    RETURN forgotten;
END
$$;
