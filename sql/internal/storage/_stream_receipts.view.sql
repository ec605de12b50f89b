-- The receipts that are not void. Look them up by (stream, stream_seq).
CREATE OR REPLACE VIEW @schema@._stream_receipts AS
SELECT stream, stream_seq, event, generation, sent_at FROM @schema@.receipt WHERE NOT lost;
