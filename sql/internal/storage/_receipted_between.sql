-- One row, with the ids of the events between two ids, and in the lanes of a _lane_mask, that have a receipt; and maybe
-- of others that have one.
-- Written to be inlined.
CREATE OR REPLACE FUNCTION @schema@._receipted_between(first bigint, last bigint, mask bigint)
RETURNS TABLE (ids int8multirange) LANGUAGE sql STABLE AS $$
    SELECT coalesce(range_agg(run), '{}') FROM (
        SELECT unnest(b.members) FROM @schema@.receipt_batch b
        WHERE b.event_base BETWEEN first & -128 AND last AND b.lane_mask & mask <> 0
        UNION ALL
        SELECT int8range(r.event, r.event + 1) FROM @schema@.receipt r WHERE r.event BETWEEN first AND last) found (run)
$$;
