-- Locks an aggregate and takes `numbers` (0 or 1) from its counter, for a SERIALIZABLE writer.
--
-- At that level a read through an index watches the whole index page, so writers of unrelated aggregates
-- would fail each other with 40001. An upsert does not count as a read, nor does finding one's own row
-- by its address. So this counts every event, and keeps burst below 32. To spare a bulk emit the walk
-- through the row's versions, it leaves the newest address in one of 256 settings of the transaction.
CREATE OR REPLACE FUNCTION @schema@._count_serializable(aggregate_type text, aggregate_id text, numbers integer)
RETURNS @schema@.counter LANGUAGE plpgsql @plan_by_index@ AS $$
DECLARE
    slot text := '@schema@.counter_' || (hashtext(aggregate_type || aggregate_id COLLATE "C") & 255);
    earlier tid := nullif(current_setting(slot, true), '');
    counted record;
    ignored boolean := @schema@._keep_in_step();
BEGIN
    -- The address may be another aggregate's, or out of date. IS TRUE keeps the planner off the key.
    UPDATE @schema@.counter c
    SET last_seq = c.last_seq + numbers, burst = least(c.burst + numbers, 31),
        last_at = @schema@._time_after(c.last_at)
    WHERE c.ctid = earlier AND c.xact = pg_current_xact_id() AND c.burst < 32
      AND (c.aggregate_type = _count_serializable.aggregate_type COLLATE "C"
           AND c.aggregate_id = _count_serializable.aggregate_id COLLATE "C") IS TRUE
    RETURNING c.ctid AS address, c AS counter INTO counted;
    IF NOT FOUND THEN
        -- A counter that a bulk emit at another level left behind is brought up to date, which does read.
        INSERT INTO @schema@.counter AS c (last_seq, xact, burst, last_at, aggregate_type, aggregate_id)
        VALUES (numbers, pg_current_xact_id(), numbers, clock_timestamp(), _count_serializable.aggregate_type,
                _count_serializable.aggregate_id)
        ON CONFLICT ON CONSTRAINT counter_pkey DO UPDATE
            SET last_seq = numbers + CASE WHEN c.burst < 32 THEN c.last_seq
                                          ELSE @schema@._last_number(c.ref, c.last_seq) END,
                last_at = greatest(@schema@._time_after(c.last_at),
                                   CASE WHEN c.burst >= 32 THEN @schema@._next_time(c.ref) END),
                xact = excluded.xact,
                burst = least(numbers + CASE WHEN c.xact = excluded.xact THEN c.burst ELSE 0 END, 31)
        RETURNING c.ctid AS address, c AS counter INTO counted;
    END IF;
    -- For _record_change: the aggregate's last event in this transaction is no newer than that row.
    PERFORM set_config(slot, counted.address::text, true),
            set_config('@schema@.counter_before', CASE WHEN (counted.counter).burst > 1 THEN earlier::text END, true);
    RETURN counted.counter;
END
$$;
