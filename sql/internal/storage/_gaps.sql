-- The runs of ids in (after, through] that have no receipt and are not `known`, in rising order. It works in stretches
-- of 1,024 ids, so a caller that stops early pays only for what it took, and a sent event is never read.
-- That holds for the lanes of the _lane_mask; -1 is all. Other lanes' receipts would cut the runs into single ids, and a
-- lookup for each costs more than passing over their events. Written to be inlined.
CREATE OR REPLACE FUNCTION @schema@._gaps(after bigint, through bigint, known int8multirange, mask bigint)
RETURNS TABLE (first bigint, last bigint) LANGUAGE sql STABLE AS $$
    WITH RECURSIVE stretch (first) AS (
        SELECT min(e.id) FROM @schema@.event e WHERE e.id > after AND e.id <= through
        UNION ALL
        SELECT (SELECT min(e.id) FROM @schema@.event e WHERE e.id >= s.first + 1024 AND e.id <= through)
        FROM stretch s WHERE s.first + 1024 <= through)
    SELECT lower(gap.ids), upper(gap.ids) - 1 FROM stretch s,
    LATERAL (SELECT unnest(int8multirange(int8range(s.first, least(s.first + 1023, through), '[]')) - known - sent.ids)
             FROM @schema@._receipted_between(s.first, least(s.first + 1023, through), mask) sent
             WHERE s.first IS NOT NULL) gap (ids)
$$;
