-- One row, with the floors of all lanes, indexed from lane 0 at 1. Written to be inlined.
CREATE OR REPLACE FUNCTION @schema@._floors() RETURNS TABLE (by_lane bigint[], lowest bigint)
LANGUAGE sql STABLE AS $$
    SELECT array_agg(coalesce(f.pos, 0) ORDER BY n), min(coalesce(f.pos, 0))
    FROM generate_series(0, @schema@._lane_count() - 1) n LEFT JOIN @schema@.lane_floor f ON f.lane = n
$$;
