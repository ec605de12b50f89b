-- The closer look at a range's receipts: for each whose message was not there, finds a reason or
-- notes a suspect. It takes a batch, and returns the reasons with their counts, then a row `reached`
-- with the sequence up to which it looked. Of the stream it is told:
--   stream_first, stream_last   its first sequence now, and its last when the run came to it
--   max_age_ms                  its age limit, or 0
--   pushed_out                  the sequence up to which max_msgs or max_bytes explain its missing front
--   per_subject                 how many messages it keeps per subject, or 0
CREATE OR REPLACE FUNCTION @schema@._verify_receipts(run uuid, stream smallint, first_seq bigint, last_seq bigint,
                                                     stream_seqs bigint[], event_ids uuid[], generations integer[],
                                                     stream_first bigint, stream_last bigint, max_age_ms bigint,
                                                     pushed_out bigint, per_subject bigint)
RETURNS TABLE (verdict text, count bigint)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET work_mem = '16MB' @plan_in_order@
@plan_nested_loops@ AS $$
DECLARE
    scope @schema@.verify_run := @schema@._verify_scope(run);
    mending @schema@.stream := (SELECT s FROM @schema@.stream s WHERE s.id = stream AND s.state = 'mending');
    -- Allows for two clocks, and for the time from storing a message to writing its receipt.
    slack_ms bigint := least(60000, greatest(5000, max_age_ms / 10));
    expirable timestamptz := CASE WHEN max_age_ms = 0 THEN '-infinity'
                                  ELSE clock_timestamp() - (max_age_ms - slack_ms) * interval '1 millisecond' END;
    reached bigint := coalesce((
        SELECT r.stream_seq FROM @schema@._first_receipts(stream, first_seq, last_seq, 8193) r OFFSET 8192), last_seq);
BEGIN
    RETURN QUERY
    WITH judged AS MATERIALIZED (
        SELECT r.stream_seq, r.generation, e.id, e.event_id, e.ref, e.seq, e.aggregate_type, e.aggregate_id,
               CASE WHEN r.stream_seq >= mending.lost_from
                        THEN CASE WHEN r.sent_at >= mending.resend_since THEN 'in_flight' ELSE 'resolved' END
                    -- What was found missing before it could expire stays missing.
                    WHEN r.stream_seq < stream_first AND (r.stream_seq <= pushed_out OR r.sent_at <= expirable) AND (
                             SELECT true FROM @schema@.finding f
                             WHERE (f.stream, f.stream_seq, f.event_id, f.kind)
                                 = (_verify_receipts.stream, r.stream_seq, e.event_id, 'missing')) IS NULL THEN 'expired'
                    WHEN @schema@._verify_had_content(e, r.generation, r.sent_at) THEN 'redacted'
                    WHEN per_subject > 0 AND @schema@._verify_superseded(
                        r.event, e.ref, e.seq, e.aggregate_type, e.event_type, r.generation, stream, r.stream_seq, per_subject)
                        THEN 'compacted'
                    ELSE 'absent'
               END AS verdict
        FROM @schema@._receipts_between(stream, first_seq, reached) r
        LEFT JOIN LATERAL (SELECT * FROM @schema@.event x WHERE x.id = r.event OFFSET 0) e ON true
        WHERE (r.stream_seq <= stream_last OR r.sent_at <= scope.started_at)
          AND @schema@._verify_covers(scope, e.aggregate_type, e.aggregate_id)
          -- The sequences are sorted, so this is a search by halves.
          AND (r.stream_seq, e.event_id, r.generation) IS DISTINCT FROM (
              stream_seqs[width_bucket(r.stream_seq, stream_seqs)], event_ids[width_bucket(r.stream_seq, stream_seqs)],
              generations[width_bucket(r.stream_seq, stream_seqs)])
    ), noted AS (
        INSERT INTO @schema@.suspect (run, stream, stream_seq, sign, event, generation, event_id, ref, seq,
                                      aggregate_type, aggregate_id)
        SELECT run, stream, j.stream_seq, 'absent', j.id, j.generation, j.event_id, j.ref, j.seq,
               convert_to(j.aggregate_type, 'UTF8'), convert_to(j.aggregate_id, 'UTF8')
        FROM judged j WHERE j.verdict = 'absent'
    )
    SELECT j.verdict, count(*) FROM judged j WHERE j.verdict <> 'absent' GROUP BY 1;
    RETURN QUERY SELECT 'reached', reached;
END
$$;
