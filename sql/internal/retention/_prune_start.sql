-- The id after which pruning has not looked yet.
CREATE OR REPLACE FUNCTION @schema@._prune_start() RETURNS bigint
LANGUAGE plpgsql AS $$
BEGIN
    -- A copy of the rows without their sequence draws old ids again.
    RETURN coalesce((SELECT f.passed FROM @schema@.prune_front f WHERE f.passed <= @schema@._last_position()), 0);
END
$$;
