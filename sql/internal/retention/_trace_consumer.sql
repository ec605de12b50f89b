-- Raises a consumer's cleared_seq over what has left the stream, up to the first event that it needs and
-- that has not been sent again. It looks at no more than `budget` receipts, and returns what is left of that.
CREATE OR REPLACE FUNCTION @schema@._trace_consumer(INOUT known @schema@.consumer_hold, INOUT budget integer,
                                                    filters text[], stream @schema@.stream_reading)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    taken text;
    stored text;
    gone record;
BEGIN
    IF known.cleared_seq < known.gone_seq THEN
        taken := @schema@._filter_pattern(filters);
        stored := @schema@._filter_pattern(stream.subjects);
        FOR gone IN
            SELECT r.event, r.stream_seq, (SELECT true FROM @schema@._receipts x
                                           WHERE x.event = r.event AND x.generation > r.generation AND NOT x.lost
                                           LIMIT 1) AS resent
            FROM @schema@._first_receipts(known.stream, known.cleared_seq + 1, known.gone_seq, budget + 1) r
        LOOP
            known.cleared_seq := gone.stream_seq - 1;
            IF budget = 0 THEN
                RETURN;
            END IF;
            budget := budget - 1;
            CONTINUE WHEN gone.resent OR NOT @schema@._consumer_takes(gone.event, taken, stored);
            -- A compacted stream is meant to drop a message for the next on its subject.
            CONTINUE WHEN stream.compacted AND EXISTS (
                SELECT FROM @schema@.event e,
                LATERAL (SELECT x AS event FROM @schema@.event x WHERE x.ref = e.ref AND x.seq > e.seq
                         ORDER BY x.seq LIMIT 100) later
                WHERE e.id = gone.event AND @schema@._subject_of(later.event) = @schema@._subject_of(e));
            known.missed := true;
            RETURN;
        END LOOP;
    END IF;
    known.missed := false;
    known.cleared_seq := greatest(known.stream_seq, known.gone_seq);
END
$$;
