-- The first deliveries in (after, through] that lie above their lane's floor and whose aggregates are not isolated:
-- what scans will find. In rising order. Written to be inlined.
CREATE OR REPLACE FUNCTION @schema@._unsent_above(floors bigint[], after bigint, through bigint)
RETURNS TABLE (event bigint, lane smallint) LANGUAGE sql STABLE AS $$
    SELECT e.id, @schema@._lane_of(e.ref) FROM @schema@._gaps(after, through, '{}', -1) gap,
    LATERAL (SELECT x.id, x.ref FROM @schema@.event x
             WHERE x.id BETWEEN gap.first AND gap.last AND x.skipped_at IS NULL
               AND x.id > floors[@schema@._lane_of(x.ref) + 1]
               AND (NOT EXISTS (SELECT FROM @schema@.isolated)
                    OR (SELECT true FROM @schema@.isolated a WHERE a.ref = x.ref) IS NULL)
             ORDER BY x.id) e
$$;
