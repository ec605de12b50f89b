-- How each copy that a mirror has kept stands. Its lag is the time since the stream stored the first message that
-- the mirror has not read, or the oldest that it holds back.
CREATE OR REPLACE FUNCTION @schema@.mirror_status() RETURNS jsonb
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM @schema@.mirrored) THEN
        RETURN '[]';
    END IF;
    RETURN (
        WITH unread AS MATERIALIZED (
            SELECT p.stream, p.stream_seq,
                   (SELECT r.sent_at FROM @schema@._first_receipts(s.id, p.stream_seq + 1, @highest@, 1) r) AS since
            FROM (SELECT DISTINCT m.stream, m.stream_seq FROM @schema@.mirrored m) p JOIN @schema@.stream s ON s.name = p.stream
        ), unfilled AS (
            SELECT t.aggregate_type FROM @schema@.tracked t LEFT JOIN @schema@.backfill b USING (aggregate_type)
            WHERE t.had_rows AND b.finished_at IS NULL
            UNION ALL
            SELECT t.aggregate_type FROM @schema@.captured t WHERE t.had_rows AND t.backfill <> 'finished')
        SELECT coalesce(jsonb_agg(jsonb_build_object(
                   'table', m.aggregate_type, 'target', m.target, 'state', now.state,
                   'ok', now.state IN ('running', 'drained') AND m.problem IS NULL AND why.doubt IS NULL,
                   'seen_at', @schema@._audit_time(m.seen_at), 'age_seconds', @schema@._seconds_since(m.seen_at),
                   'lag_seconds', coalesce(@schema@._seconds_since(least(u.since, m.held_since)), 0),
                   'stream', m.stream, 'stream_seq', m.stream_seq, 'held_transactions', m.held,
                   'problem', m.problem, 'doubt', why.doubt) ORDER BY m.aggregate_type, m.target), '[]')
        FROM @schema@.mirrored m LEFT JOIN unread u USING (stream, stream_seq), @schema@._mirror_state(m) now (state),
             LATERAL (SELECT coalesce(m.doubt, CASE
                 WHEN m.clean_at IS NULL AND m.aggregate_type IN (SELECT * FROM unfilled)
                 THEN 'it lacks any rows from before the table''s first event, until `outboxd backfill` has finished'
             END)) why (doubt)
        WHERE m.aggregate_type IN (SELECT t.aggregate_type FROM @schema@.tracked t
                                   UNION ALL SELECT t.aggregate_type FROM @schema@.captured t));
END
$$;
