-- The last `most` of _receipts_between, in falling order. It reads only the blocks of sequences that hold them.
CREATE OR REPLACE FUNCTION @schema@._last_receipts(stream smallint, first_seq bigint, last_seq bigint, most bigint)
RETURNS TABLE (stream_seq bigint, event bigint, generation integer, sent_at timestamptz)
LANGUAGE plpgsql STABLE ROWS 10 @plan_in_order@ SET enable_sort = off SET enable_memoize = off AS $$
BEGIN
    RETURN QUERY
    (SELECT r.stream_seq, r.event, r.generation, r.sent_at FROM @schema@.receipt r
     WHERE r.stream = _last_receipts.stream AND r.stream_seq BETWEEN first_seq AND last_seq AND NOT r.lost
     ORDER BY r.stream_seq DESC LIMIT most)
    UNION ALL
    (SELECT u.stream_seq, u.event, 0, u.sent_at FROM @schema@._batched_between(stream, first_seq, last_seq) u
     ORDER BY u.seq_base DESC, u.stream_seq DESC LIMIT most)
    ORDER BY 1 DESC LIMIT most;
END
$$;
