-- Takes the receipts of these events out of their batches, and returns them.
CREATE OR REPLACE FUNCTION @schema@._take_from_batches(ids bigint[]) RETURNS SETOF @schema@.receipt
LANGUAGE plpgsql @plan_in_order@ @plan_nested_loops@ AS $$
DECLARE
    wanted int8multirange := (SELECT range_agg(int8range(id, id + 1)) FROM unnest(ids) id);
    batch @schema@.receipt_batch;
BEGIN
    FOR batch IN
        SELECT * FROM @schema@.receipt_batch b
        WHERE b.event_base = ANY (ARRAY(SELECT DISTINCT unnest(ids) & -128)) AND b.members && wanted
        ORDER BY b.event_base, b.first_event FOR UPDATE
    LOOP
        RETURN QUERY
        SELECT batch.event_base + u.event, batch.seq_base + u.stream_seq, batch.sent_at, 0, batch.epoch, batch.stream, false
        FROM unnest(batch.events, batch.stream_seqs) u (event, stream_seq) WHERE wanted @> batch.event_base + u.event;
        IF wanted @> batch.members THEN
            DELETE FROM @schema@.receipt_batch b WHERE b.event_base = batch.event_base AND b.first_event = batch.first_event;
        ELSE
            UPDATE @schema@.receipt_batch b SET members = b.members - wanted, (first_event, events, stream_seqs) = (
                SELECT min(u.event), array_agg(u.event), array_agg(u.stream_seq)
                FROM unnest(b.events, b.stream_seqs) u (event, stream_seq) WHERE NOT wanted @> b.event_base + u.event)
            WHERE b.event_base = batch.event_base AND b.first_event = batch.first_event;
        END IF;
    END LOOP;
END
$$;
