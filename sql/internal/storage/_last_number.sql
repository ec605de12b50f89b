-- An aggregate's highest number, given its counter. The counter alone is right while burst < 32.
CREATE OR REPLACE FUNCTION @schema@._last_number(ref bigint, last_seq bigint) RETURNS bigint
LANGUAGE plpgsql @plan_by_index@ SET enable_bitmapscan = off AS $$
BEGIN
    RETURN greatest(last_seq,
        (SELECT e.seq FROM @schema@.event e WHERE e.ref = _last_number.ref ORDER BY e.seq DESC LIMIT 1),
        (SELECT f.seq FROM @schema@.number_floor f WHERE f.ref = _last_number.ref));
END
$$;
