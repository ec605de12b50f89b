-- The deliveries that a stream acknowledged. Look them up by event. A `lost` one is void: the stream no longer
-- has it, and may have given its sequence out again. stream_seq is 0 if it is not known.
CREATE OR REPLACE VIEW @schema@._receipts AS
SELECT event, generation, epoch, stream, stream_seq, sent_at, lost FROM @schema@.receipt;
