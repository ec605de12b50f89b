-- Notes that the streams which these redacted events were sent to may still hold their content.
CREATE OR REPLACE FUNCTION @schema@._note_unerased(ids bigint[]) RETURNS void
LANGUAGE plpgsql @plan_in_order@ AS $$
BEGIN
    INSERT INTO @schema@.unerased
    SELECT e.event_id, place.stream, now(), e.aggregate_type, e.aggregate_id, e.seq, e.created_at, e.event_type,
           e.marker, r.generation, r.epoch, place.stream_seq, e.subject_headers
    FROM unnest(ids) wanted (id),
    LATERAL (SELECT * FROM @schema@.event x WHERE x.id = wanted.id LIMIT 1) e,
    LATERAL (SELECT max(x.generation) AS generation, min(x.epoch) AS epoch
             FROM @schema@._receipts x WHERE x.event = e.id) r,
    LATERAL (SELECT x.stream, CASE WHEN min(x.stream_seq) > 0 THEN max(x.stream_seq) ELSE 0 END AS stream_seq
             FROM @schema@._receipts x WHERE x.event = e.id GROUP BY 1) place
    ON CONFLICT (event_id, stream) DO UPDATE
    SET noted_at = excluded.noted_at, generation = excluded.generation, stream_seq = excluded.stream_seq;
END
$$;
