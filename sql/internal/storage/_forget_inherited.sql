-- Deletes all that a copy holds of the original's events, and returns how many there were. The events that were emitted
-- here and are still to be sent stay. They are numbered from 1, as consumers expect of a new source.
CREATE OR REPLACE FUNCTION @schema@._forget_inherited() RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE
    arrived bigint := pg_sequence_last_value('@schema@.arrived');
    forgotten bigint;
BEGIN
    -- Where the first emit left no mark, as after a load into tables that were in use, all counts as inherited.
    IF pg_sequence_last_value('@schema@.arrived_in') IS DISTINCT FROM @schema@._home_key() THEN
        arrived := @schema@._last_position();
    END IF;
    LOCK TABLE @schema@.counter IN EXCLUSIVE MODE;
    DELETE FROM @schema@.event e WHERE e.id <= arrived OR NOT EXISTS (SELECT FROM @schema@._unsent u WHERE u.event = e.id);
    GET DIAGNOSTICS forgotten = ROW_COUNT;
    DELETE FROM @schema@.counter c WHERE NOT EXISTS (SELECT FROM @schema@.event e WHERE e.ref = c.ref);

    -- By way of negative numbers, since the keys are checked row by row.
    UPDATE @schema@.event e SET seq = -n.seq, uncounted = false
    FROM (SELECT x.id, row_number() OVER (PARTITION BY x.ref ORDER BY x.seq) AS seq FROM @schema@.event x) n WHERE n.id = e.id;
    UPDATE @schema@.event SET seq = -seq;
    UPDATE @schema@.counter c SET last_seq = (SELECT max(e.seq) FROM @schema@.event e WHERE e.ref = c.ref), burst = 1;

    PERFORM @schema@._forget_sizes();
    PERFORM @schema@._forget_deliveries();
    DELETE FROM @schema@.number_floor;
    DELETE FROM @schema@.replay_job;
    DELETE FROM @schema@.named_hold;
    DELETE FROM @schema@.waiver;
    DELETE FROM @schema@.verify_result;
    DELETE FROM @schema@.finding;
    DELETE FROM @schema@.unverified;
    DELETE FROM @schema@.expired;
    DELETE FROM @schema@.erasure;
    DELETE FROM @schema@.unerased;
    DELETE FROM @schema@.backfill;
    DELETE FROM @schema@.backfill_range;
    DELETE FROM @schema@.reconciled;
    DELETE FROM @schema@.mirrored;
    DELETE FROM @schema@.unmarked_skip;
    -- The slots are the original's.
    DELETE FROM @schema@.capture;
    DELETE FROM @schema@.capture_time;
    UPDATE @schema@.pruned SET through = DEFAULT;
    UPDATE @schema@.tracked SET since = now(), had_rows = true;
    RETURN forgotten;
END
$$;
