-- The checkpoints of lanes that a publisher has just gained. One that is missing counts as 0.
CREATE OR REPLACE FUNCTION @schema@._read_checkpoints(lanes smallint[])
RETURNS TABLE (lane smallint, stream smallint, stream_seq bigint)
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT c.lane, c.stream, c.stream_seq FROM @schema@.checkpoint c WHERE c.lane = ANY (lanes)
$$;
