-- Records acknowledged deliveries, whatever has happened to them since the fetch. Repeating it
-- changes nothing. Returns how many left the queue. The caller has passed _lock_era.
CREATE OR REPLACE FUNCTION @schema@._settle(stream smallint, events bigint[], generations integer[],
                                            epochs integer[], stream_seqs bigint[], refs bigint[] DEFAULT NULL)
RETURNS bigint
LANGUAGE plpgsql @plan_in_order@ AS $$
DECLARE
    settled bigint;
    followed bigint[];
    overtaken bigint[];
BEGIN
    IF 0 = ALL (generations) THEN
        RETURN @schema@._write_receipts(stream, events, generations, epochs, stream_seqs, refs);
    END IF;
    WITH gone AS (
        DELETE FROM @schema@.resend WHERE ctid = ANY (ARRAY(
            SELECT q.ctid FROM unnest(events, generations) m (event, generation),
            LATERAL (SELECT x.ref, x.seq FROM @schema@.event x WHERE x.id = m.event LIMIT 1) e,
            LATERAL (SELECT x.ctid FROM @schema@.resend x
                     WHERE x.ref = e.ref AND x.seq = e.seq AND x.generation = m.generation LIMIT 1) q))
        RETURNING event, through
    )
    -- A skip does not hold up sending until it commits, so its marker may replace a later event in a compacted stream.
    SELECT count(*), array_agg(g.event) FILTER (
               WHERE g.through OR (SELECT s.compacted FROM @schema@.stream s WHERE s.id = _settle.stream)
                                  AND (SELECT e.skipped_at IS NOT NULL FROM @schema@.event e WHERE e.id = g.event))
    INTO settled, followed FROM gone g;
    settled := settled + @schema@._write_receipts(stream, events, generations, epochs, stream_seqs, refs);

    -- A later event that was in flight while this one was queued again now lies before it in the
    -- stream. It goes once more, so that the aggregate ends on its newest event.
    overtaken := ARRAY(
        SELECT successor.id FROM unnest(followed) f (id),
        LATERAL (SELECT x.ref, x.seq FROM @schema@.event x WHERE x.id = f.id LIMIT 1) e,
        LATERAL (SELECT x.id, x.seq FROM @schema@.event x
                 WHERE x.ref = e.ref AND x.seq > e.seq AND (x.skipped_at IS NULL OR x.marker IS NOT NULL)
                 ORDER BY x.seq LIMIT 1) successor,
        @schema@._last_receipt(successor.id) later
        -- Sequences of two streams cannot be compared.
        WHERE (later.stream IS DISTINCT FROM _settle.stream OR later.stream_seq < (@schema@._last_receipt(f.id)).stream_seq)
          AND (SELECT true FROM @schema@.resend q WHERE q.ref = e.ref AND q.seq = successor.seq) IS NULL);
    IF cardinality(overtaken) > 0 THEN
        -- Those behind it must follow. One for each mark might never catch up with a busy aggregate.
        PERFORM @schema@._requeue(ARRAY(
            SELECT behind.id FROM unnest(overtaken) o (id),
            LATERAL (SELECT x.ref, x.seq FROM @schema@.event x WHERE x.id = o.id LIMIT 1) e,
            LATERAL (SELECT x.id FROM @schema@.event x WHERE x.ref = e.ref AND x.seq >= e.seq
                     ORDER BY x.seq LIMIT 1 + 2000 / cardinality(overtaken)) behind), true);
    END IF;
    RETURN settled;
END
$$;
