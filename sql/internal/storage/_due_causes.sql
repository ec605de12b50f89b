-- The causes of a stream for which an aggregate of these lanes is due, in rising order. It steps through
-- the index from cause to cause, so its work does not depend on how many aggregates wait.
-- It relies on the planner settings of _scan_lanes.
CREATE OR REPLACE FUNCTION @schema@._due_causes(stream smallint, lanes smallint[]) RETURNS SETOF integer
LANGUAGE plpgsql STABLE AS $$
DECLARE
    current integer := stream * 65536 - 1;
BEGIN
    LOOP
        current := (SELECT a.stream * 65536 + a.cause FROM @schema@.isolated a
                    WHERE a.stream * 65536 + a.cause > current AND a.retry_at IS NOT NULL ORDER BY 1 LIMIT 1);
        EXIT WHEN current IS NULL OR current / 65536 <> stream;
        PERFORM FROM unnest(lanes) l (lane),
        LATERAL (SELECT FROM @schema@.isolated a
                 WHERE a.stream * 65536 + a.cause = current AND a.lane = l.lane AND a.retry_at <= now()
                 ORDER BY a.retry_at LIMIT 1) a
        LIMIT 1;
        IF FOUND THEN
            RETURN NEXT current;
        END IF;
    END LOOP;
END
$$;
