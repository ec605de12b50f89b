-- The receipts that a stream's batches hold between two sequences. Written to be inlined.
CREATE OR REPLACE FUNCTION @schema@._batched_between(stream smallint, first_seq bigint, last_seq bigint)
RETURNS TABLE (seq_base bigint, stream_seq bigint, event bigint, sent_at timestamptz) LANGUAGE sql STABLE AS $$
    SELECT b.seq_base, b.seq_base + u.stream_seq, b.event_base + u.event, b.sent_at
    FROM @schema@.receipt_batch b, LATERAL (SELECT unnest(b.events), unnest(b.stream_seqs)) u (event, stream_seq)
    WHERE b.stream = _batched_between.stream AND b.seq_base BETWEEN first_seq & -256 AND last_seq
      AND b.seq_base + u.stream_seq BETWEEN first_seq AND last_seq
$$;
