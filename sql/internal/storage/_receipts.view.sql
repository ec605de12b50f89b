-- The deliveries that a stream acknowledged. Look them up by event. A `lost` one is void: the stream no longer
-- has it, and may have given its sequence out again. stream_seq is 0 if it is not known.
CREATE OR REPLACE VIEW @schema@._receipts AS
SELECT e.id AS event, r.* FROM @schema@.event e, LATERAL (
    SELECT x.stream_seq, x.sent_at, x.generation, x.epoch, x.stream, x.lost FROM @schema@.receipt x WHERE x.event = e.id
    UNION ALL
    SELECT b.seq_base + b.stream_seqs[array_position(b.events, (e.id & 127)::smallint)], b.sent_at, 0, b.epoch, b.stream, false
    FROM @schema@.receipt_batch b WHERE b.event_base = e.id & -128 AND b.members @> e.id) r;

-- The void ones alone. Look them up by stream.
CREATE OR REPLACE VIEW @schema@._void_receipts AS SELECT event, stream, sent_at FROM @schema@.receipt WHERE lost;
