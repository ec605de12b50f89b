-- The events of all deliveries that are still to be made, or of `most` of them. With `newest`, a lane's are
-- sought only among that many ids.
CREATE OR REPLACE FUNCTION @schema@._all_queued(most bigint, newest bigint DEFAULT NULL) RETURNS SETOF bigint
LANGUAGE plpgsql STABLE @plan_in_order@ @plan_nested_loops@ AS $$
DECLARE
    floors record;
    last bigint := (SELECT max(e.id) FROM @schema@.event e);
BEGIN
    SELECT * INTO floors FROM @schema@._floors();
    RETURN QUERY
    SELECT u.event FROM @schema@._unsent_above(floors.by_lane, greatest(floors.lowest, last - newest), last) u
    UNION ALL
    SELECT q.event FROM @schema@.isolated a, @schema@._next_queued(a.ref, 0, most) q
    LIMIT most;
END
$$;
