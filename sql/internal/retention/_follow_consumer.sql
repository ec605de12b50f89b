-- Brings what is known of a consumer up to a new reading.
--
-- NATS moves a consumer past messages that expired or were purged, as if it had read them. So where a
-- stretch that has left the stream was passed since the last reading, the consumer's acknowledgements
-- must account for it. If they do not, or it has not got there yet, gone_seq rises, and _trace_consumer
-- finds out whether it needs any of those events.
CREATE OR REPLACE FUNCTION @schema@._follow_consumer(INOUT known @schema@.consumer_hold, seen @schema@.consumer_reading,
                                                     stream @schema@.stream_reading, era integer)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    counted_max constant integer := 1000;
    -- Created again, reset or restored: its position may have gone back.
    anew boolean := known.created IS DISTINCT FROM seen.created OR seen.deliveries < known.deliveries
                    OR known.era <> era;
    before @schema@.consumer_hold := known;
    credit bigint;
    passed bigint;
    taken text;
    stored text;
    accounted boolean;
BEGIN
    IF known.created IS NULL THEN
        known.stream_seq := CASE WHEN seen.start_known THEN seen.reached_seq
                                 ELSE greatest(seen.reached_seq, stream.first_after - 1) END;
        known.cleared_seq := known.stream_seq;
        credit := 0;
    ELSIF anew THEN
        credit := seen.acknowledged;
    ELSIF stream.readable AND (known.deliveries > known.acknowledged
                               OR seen.acknowledged - known.acknowledged > seen.stream_seq - known.stream_seq) THEN
        -- A delivery that leaves the stream unacknowledged raises the acknowledgement floor too. So the floor
        -- proves nothing if some were open at the last reading, or if messages were delivered again since.
        credit := 0;
    ELSE
        credit := seen.acknowledged - known.acknowledged;
    END IF;
    IF known.era <> era THEN
        -- The stream has lost data, and gives those sequences out again.
        known.stream_seq := least(known.stream_seq, seen.stream_seq);
        known.gone_seq := least(known.gone_seq, greatest(stream.first_after - 1, 0));
        known.capped_seq := least(known.capped_seq, known.gone_seq);
    END IF;

    passed := greatest(known.stream_seq, known.gone_seq);
    IF passed < least(seen.stream_seq, stream.first_after - 1) THEN
        -- Where acknowledging removes a message, a working consumer is always beyond what is gone.
        accounted := credit >= seen.stream_seq - passed OR (credit > 0 AND NOT stream.readable);
        IF NOT accounted AND credit > 0 AND seen.filters <> '{}' THEN
            taken := @schema@._filter_pattern(seen.filters);
            stored := @schema@._filter_pattern(stream.subjects);
            SELECT count(*) < counted_max
                   AND count(*) FILTER (WHERE @schema@._consumer_takes(r.event, taken, stored)) <= credit
            INTO accounted
            FROM @schema@._first_receipts(known.stream, passed + 1, seen.stream_seq, counted_max) r;
        END IF;
        IF NOT accounted THEN
            known.gone_seq := least(seen.stream_seq, stream.first_after - 1);
        ELSIF known.cleared_seq >= known.gone_seq THEN
            known.cleared_seq := seen.stream_seq;
        END IF;
    END IF;

    known.stream_seq := greatest(seen.stream_seq,
                                 CASE WHEN anew THEN least(known.stream_seq, stream.first_after - 1)
                                      ELSE known.stream_seq END);
    IF known.stream_seq < stream.first_before - 1 THEN
        IF known.cleared_seq >= known.gone_seq THEN
            known.cleared_seq := greatest(known.cleared_seq, known.stream_seq);
        END IF;
        known.gone_seq := greatest(known.gone_seq, stream.first_before - 1);
    END IF;
    known.era := era;
    known := @schema@._follow_max_deliver(known, before, seen, stream);
    known.lost := known.lost OR least(known.gone_seq, known.capped_seq) > known.cleared_seq;
    known.created := seen.created;
    known.deliveries := seen.deliveries;
    known.acknowledged := seen.acknowledged;
END
$$;
