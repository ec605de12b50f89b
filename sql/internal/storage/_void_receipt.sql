-- Makes the receipt of a delivery void. If it has none, it gets a void one, so that a resend has a later generation.
CREATE OR REPLACE FUNCTION @schema@._void_receipt(event bigint, generation integer, epoch integer, stream smallint)
RETURNS void LANGUAGE sql AS $$
    INSERT INTO @schema@.receipt (event, stream_seq, sent_at, generation, epoch, stream, lost)
    VALUES (event, 0, now(), generation, epoch, stream, true) ON CONFLICT (event, generation) DO UPDATE SET lost = true
$$;
