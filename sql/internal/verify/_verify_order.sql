-- Takes messages that verify did not see directly after their predecessors, and notes as suspects
-- those whose predecessor's receipts do not show that it came first. Call it after the range's
-- closer look, if it had one.
CREATE OR REPLACE FUNCTION @schema@._verify_order(run uuid, stream smallint, stream_seqs bigint[], event_ids uuid[],
                                                  generations integer[]) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp @plan_in_order@ AS $$
BEGIN
    INSERT INTO @schema@.suspect (run, stream, stream_seq, sign, event, generation, event_id, ref, seq,
                                  aggregate_type, aggregate_id)
    SELECT run, stream, m.stream_seq, 'early', e.id, m.generation, m.event_id, e.ref, e.seq,
           convert_to(e.aggregate_type, 'UTF8'), convert_to(e.aggregate_id, 'UTF8')
    FROM unnest(stream_seqs, event_ids, generations) m (stream_seq, event_id, generation),
    LATERAL (SELECT x.id, x.ref, x.seq, x.aggregate_type, x.aggregate_id FROM @schema@.event x
             WHERE x.event_id = m.event_id LIMIT 1) e,
    LATERAL (SELECT x.id FROM @schema@.event x WHERE x.ref = e.ref AND x.seq = e.seq - 1 LIMIT 1) before,
    -- A void receipt stands for a loss that has been dealt with.
    LATERAL (SELECT bool_or(r.lost OR r.stream <> _verify_order.stream OR (r.stream_seq <= m.stream_seq AND (
                 SELECT true FROM (SELECT * FROM @schema@.suspect x WHERE x.event = r.event OFFSET 0) s
                 WHERE s.run = _verify_order.run AND s.generation = r.generation AND s.sign = 'absent'
                 LIMIT 1) IS NULL)) AS came_first
             FROM @schema@._receipts r WHERE r.event = before.id) receipts
    WHERE NOT receipts.came_first
      AND (SELECT true FROM @schema@.waiver w WHERE w.stream = _verify_order.stream AND w.stream_seq = m.stream_seq
           AND w.event_id = m.event_id) IS NULL;
END
$$;
