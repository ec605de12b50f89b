-- A number below which no first delivery of an aggregate is still to be made, now or later.
CREATE OR REPLACE FUNCTION @schema@._unsent_from(ref bigint) RETURNS bigint
LANGUAGE plpgsql STABLE @plan_in_order@ AS $$
DECLARE
    low bigint := (SELECT a.unsent_from FROM @schema@.isolated a WHERE a.ref = _unsent_from.ref);
    high bigint;
    middle bigint;
    floor bigint;
BEGIN
    IF low IS NOT NULL THEN
        RETURN low;
    END IF;
    SELECT min(e.seq), max(e.seq) + 1, (SELECT f.pos FROM @schema@.lane_floor f WHERE f.lane = @schema@._lane_of(_unsent_from.ref))
    INTO low, high, floor FROM @schema@.event e WHERE e.ref = _unsent_from.ref;
    -- Ids rise with numbers, so halving finds the first event above the floor. Where an erasure has brought an
    -- event back under a new id, the answer may be lower, which is safe.
    WHILE low < high LOOP
        middle := (low + high) / 2;
        IF (SELECT e.id <= floor FROM @schema@.event e WHERE e.ref = _unsent_from.ref AND e.seq = middle) THEN
            low := middle + 1;
        ELSE
            high := middle;
        END IF;
    END LOOP;
    RETURN coalesce(low, 0);
END
$$;
