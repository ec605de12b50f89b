-- The closer look at a range's messages: says what each one is, notes the suspects, and returns
-- the other verdicts with their counts. It is one statement, so that it sees a delivery either
-- queued or with its receipt, and an event either kept or behind outbox.pruned.
CREATE OR REPLACE FUNCTION @schema@._verify_messages(run uuid, stream smallint, stream_seqs bigint[], event_ids uuid[],
                                                     generations integer[], digests bytea[], created_ats timestamptz[],
                                                     seqs bigint[], aggregate_types bytea[], aggregate_ids bytea[],
                                                     markers smallint[])
RETURNS TABLE (verdict text, count bigint)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET work_mem = '16MB' @plan_in_order@
@plan_nested_loops@ AS $$
BEGIN
    RETURN QUERY
    WITH judged AS MATERIALIZED (
        SELECT m.stream_seq, m.event_id, m.generation, e.id AS event, e.ref, coalesce(e.seq, m.seq) AS seq,
               coalesce(convert_to(e.aggregate_type, 'UTF8'), m.aggregate_type) AS aggregate_type,
               coalesce(convert_to(e.aggregate_id, 'UTF8'), m.aggregate_id) AS aggregate_id,
               CASE
                   WHEN NOT r.lost AND r.stream = _verify_messages.stream AND r.stream_seq = m.stream_seq
                        AND e.marker IS NULL AND m.digest = sha256(@schema@._verify_record(
                            m.stream_seq, e.event_id, m.generation, e.seq, e.created_at, e.aggregate_type,
                            e.aggregate_id, e.event_type, e.content_type, e.headers, e.payload))
                       THEN 'verified'
                   WHEN m.marker = 0 AND (e.redacted_at IS NOT NULL OR (e.id IS NULL AND (
                            SELECT true FROM @schema@.unerased u WHERE u.event_id = m.event_id
                               AND ((u.seq, convert_to(u.aggregate_id, 'UTF8')) = (m.seq, m.aggregate_id)) IS NOT FALSE
                            LIMIT 1)))
                       THEN 'unerased'
                   WHEN e.id IS NULL AND m.created_at <= (SELECT p.through FROM @schema@.pruned p) AND (
                            SELECT true FROM @schema@.finding f
                            WHERE (f.stream, f.stream_seq, f.event_id, f.kind)
                                = (_verify_messages.stream, m.stream_seq, m.event_id, 'unknown')) IS NULL
                       THEN 'pruned'
                   WHEN (SELECT true FROM @schema@.waiver w WHERE w.stream = _verify_messages.stream
                         AND w.stream_seq = m.stream_seq AND w.event_id = m.event_id) THEN 'resolved'
                   WHEN e.id IS NULL THEN 'unknown'
                   WHEN NOT @schema@._verify_content(e, m.stream_seq, m.generation, m.digest)
                       -- A marker from before the event was pruned, and then erased again for another reason.
                       THEN CASE WHEN e.redacted_at IS NOT NULL AND r.lost THEN 'resolved' ELSE 'altered' END
                   WHEN r.lost THEN 'resolved'
                   WHEN r.stream = _verify_messages.stream AND r.stream_seq = m.stream_seq THEN 'verified'
                   WHEN r.event IS NOT NULL THEN 'stray'
                   WHEN (SELECT q.generation = m.generation FROM @schema@._queued q WHERE q.ref = e.ref AND q.seq = e.seq)
                        AND (m.generation > 0 OR NOT @schema@._is_stranded(e.id, e.ref, e.seq))
                       THEN 'in_flight'
                   -- Stored without an answer, and then given up.
                   WHEN e.skipped_at IS NOT NULL THEN 'resolved'
                   ELSE 'stray'
               END AS verdict
        FROM unnest(stream_seqs, event_ids, generations, digests, created_ats, seqs, aggregate_types, aggregate_ids,
                    markers)
             m (stream_seq, event_id, generation, digest, created_at, seq, aggregate_type, aggregate_id, marker)
        LEFT JOIN LATERAL (SELECT * FROM @schema@.event x
                           -- As outbox._event_of.
                           WHERE x.event_id = m.event_id AND (NOT x.given_id OR x.created_at = m.created_at)
                           OFFSET 0) e ON true
        LEFT JOIN LATERAL (SELECT * FROM @schema@._receipts x
                           WHERE x.event = e.id AND x.generation = m.generation OFFSET 0) r ON true
    ), noted AS (
        INSERT INTO @schema@.suspect (run, stream, stream_seq, sign, event, generation, event_id, ref, seq,
                                      aggregate_type, aggregate_id)
        SELECT run, stream, j.stream_seq, j.verdict, j.event, j.generation, j.event_id, j.ref, j.seq,
               j.aggregate_type, j.aggregate_id
        FROM judged j WHERE j.verdict IN ('unknown', 'altered', 'stray', 'unerased')
    )
    SELECT j.verdict, count(*) FROM judged j
    WHERE j.verdict NOT IN ('unknown', 'altered', 'stray', 'unerased') GROUP BY 1;
END
$$;
