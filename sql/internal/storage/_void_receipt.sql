-- Makes the receipt of a delivery void. If it has none, it gets a void one, so that a resend has a later generation.
CREATE OR REPLACE FUNCTION @schema@._void_receipt(event bigint, generation integer, epoch integer, stream smallint)
RETURNS void LANGUAGE plpgsql @plan_in_order@ AS $$
BEGIN
    IF generation = 0 THEN
        IF (SELECT true FROM @schema@._receipts r WHERE r.event = _void_receipt.event AND r.generation = 0) IS NULL THEN
            PERFORM @schema@._lock_receipts(ARRAY(SELECT e.ref FROM @schema@.event e WHERE e.id = _void_receipt.event));
        END IF;
        -- The whole batch, as its other receipts are likely to follow.
        INSERT INTO @schema@.receipt SELECT * FROM @schema@._take_from_batches(ARRAY(
            SELECT b.event_base + unnest(b.events) FROM @schema@.receipt_batch b
            WHERE b.event_base = _void_receipt.event & -128 AND b.members @> _void_receipt.event));
    END IF;
    INSERT INTO @schema@.receipt (event, stream_seq, sent_at, generation, epoch, stream, lost)
    VALUES (_void_receipt.event, 0, now(), _void_receipt.generation, _void_receipt.epoch, _void_receipt.stream, true)
    ON CONFLICT ON CONSTRAINT receipt_pkey DO UPDATE SET lost = true;
END
$$;
