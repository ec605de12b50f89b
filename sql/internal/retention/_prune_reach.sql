-- The id of the last event created before `cutoff` among the next few after an id, or NULL.
-- An event from the future counts too, or a clock that was once wrong would stop pruning.
CREATE OR REPLACE FUNCTION @schema@._prune_reach(after bigint, cutoff timestamptz) RETURNS bigint
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT max(w.id)
            FROM (SELECT e.id, e.created_at FROM @schema@.event e WHERE e.id > after ORDER BY e.id LIMIT 500) w
            WHERE w.created_at < cutoff OR w.created_at > now() + interval '1 minute');
END
$$;
