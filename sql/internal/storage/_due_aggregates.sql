-- Isolated aggregates of these lanes that are due, except for the `unwanted`:
--   up to `cause_limits` for each of `causes`, in turn from those that came due last and first. So
--     one that has just failed does not wait for a crowd that failed the same way before it;
--   then up to `max_active` that wait for no stream, with cause 0.
-- It may return fewer than it could if most are in one lane. It relies on the planner settings of _scan_lanes.
CREATE OR REPLACE FUNCTION @schema@._due_aggregates(lanes smallint[], unwanted bigint[], max_active integer,
                                                    causes integer[], cause_limits integer[])
RETURNS TABLE (ref bigint, cause integer)
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF cardinality(causes) > 0 THEN
        RETURN QUERY
        SELECT picked.ref, c.cause FROM unnest(causes, cause_limits) c (cause, most),
        LATERAL (SELECT least(c.most, 8 + c.most / cardinality(lanes))) n (per_end),
        LATERAL (
            SELECT ends.ref FROM (
                SELECT DISTINCT a.ref, a.retry_at FROM unnest(lanes) l (lane),
                LATERAL ((SELECT x.ref, x.retry_at FROM @schema@.isolated x
                          WHERE x.stream * 65536 + x.cause = c.cause AND x.lane = l.lane AND x.retry_at <= now()
                            AND x.ref NOT IN (SELECT unnest(unwanted))
                          ORDER BY x.retry_at LIMIT n.per_end)
                         UNION ALL
                         (SELECT x.ref, x.retry_at FROM @schema@.isolated x
                          WHERE x.stream * 65536 + x.cause = c.cause AND x.lane = l.lane AND x.retry_at <= now()
                            AND x.ref NOT IN (SELECT unnest(unwanted))
                          ORDER BY x.retry_at DESC LIMIT n.per_end)) a) ends
            ORDER BY least(2 * row_number() OVER (ORDER BY ends.retry_at, ends.ref) + 1,
                           2 * row_number() OVER (ORDER BY ends.retry_at DESC, ends.ref DESC))
            LIMIT c.most) picked;
    END IF;
    RETURN QUERY
    SELECT a.ref, 0 FROM unnest(lanes) l (lane),
    LATERAL (SELECT x.ref FROM @schema@.isolated x
             WHERE x.stream = 0 AND x.lane = l.lane AND x.retry_at <= now() AND x.ref NOT IN (SELECT unnest(unwanted))
             ORDER BY x.retry_at LIMIT max_active) a
    LIMIT max_active;
END
$$;
