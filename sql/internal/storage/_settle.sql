-- Records acknowledged deliveries, whatever has happened to their queue rows. Repeating it changes
-- nothing. Returns how many left the queue. The caller has passed _lock_era.
CREATE OR REPLACE FUNCTION @schema@._settle(stream smallint, events bigint[], generations integer[],
                                            epochs integer[], stream_seqs bigint[]) RETURNS bigint
LANGUAGE plpgsql @plan_in_order@ AS $$
DECLARE
    settled bigint;
    followed bigint[];
    overtaken bigint[];
BEGIN
    WITH gone AS (
        DELETE FROM @schema@.queue WHERE ctid = ANY (ARRAY(
            SELECT q.ctid FROM unnest(events, generations) m (event, generation),
            LATERAL (SELECT x.ref, x.seq FROM @schema@.event x WHERE x.id = m.event LIMIT 1) e,
            LATERAL (SELECT x.ctid FROM @schema@.queue x
                     WHERE x.ref = e.ref AND x.seq = e.seq AND x.generation = m.generation LIMIT 1) q))
        RETURNING event, through
    )
    SELECT count(*), array_agg(event) FILTER (WHERE through) INTO settled, followed FROM gone;

    INSERT INTO @schema@.receipt AS r (event, stream_seq, sent_at, generation, epoch, stream)
    SELECT DISTINCT ON (m.event, m.generation) m.event, m.stream_seq, now(), m.generation, m.epoch, _settle.stream
    FROM unnest(events, generations, epochs, stream_seqs) m (event, generation, epoch, stream_seq)
    WHERE (SELECT true FROM @schema@.event e WHERE e.id = m.event)
    ORDER BY m.event, m.generation, m.stream_seq
    ON CONFLICT (event, generation) DO UPDATE SET stream_seq = excluded.stream_seq WHERE r.stream_seq = 0;

    -- A later event that was in flight while this one was queued again now lies before it in the
    -- stream. It goes once more, so that the aggregate ends on its newest event.
    overtaken := ARRAY(
        SELECT successor.id FROM unnest(followed) f (id),
        LATERAL (SELECT x.ref, x.seq FROM @schema@.event x WHERE x.id = f.id LIMIT 1) e,
        LATERAL (SELECT x.id FROM @schema@.event x
                 WHERE x.ref = e.ref AND x.seq > e.seq AND (x.skipped_at IS NULL OR x.marker IS NOT NULL)
                 ORDER BY x.seq LIMIT 1) successor,
        @schema@._last_receipt(successor.id) later
        -- Sequences of two streams cannot be compared.
        WHERE later.stream IS DISTINCT FROM _settle.stream OR later.stream_seq < (@schema@._last_receipt(f.id)).stream_seq);
    IF cardinality(overtaken) > 0 THEN
        PERFORM @schema@._requeue(overtaken, true);
    END IF;
    RETURN settled;
END
$$;
