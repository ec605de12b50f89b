-- Part of _follow_consumer: notices that NATS has given up on messages under max_deliver. It does not say on which,
-- so all that were delivered since the last reading without a doubt count as missed.
--
-- There are two signs. The floor stands below the deliveries although none is in flight, until the next
-- acknowledgement. And such messages still count as redelivered, which otherwise only those in flight do.
CREATE OR REPLACE FUNCTION @schema@._follow_max_deliver(INOUT known @schema@.consumer_hold, before @schema@.consumer_hold,
                                                        seen @schema@.consumer_reading, stream @schema@.stream_reading)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    stalled boolean := seen.in_flight = 0 AND seen.deliveries > seen.acknowledged AND seen.last_seq > known.gone_seq;
    -- A replicated floor trails the acknowledgements for a moment, so it must be seen to stand twice.
    certain boolean := NOT seen.replicated OR (seen.deliveries, seen.acknowledged, seen.backlog)
                                              = (before.deliveries, before.acknowledged, before.backlog);
BEGIN
    IF seen.redelivered IS NULL THEN
        known.exhausted := 0;
        known.sure_seq := known.stream_seq;
        RETURN;
    ELSIF before.created IS DISTINCT FROM seen.created OR before.era <> known.era THEN
        known.exhausted := CASE WHEN before.created = seen.created THEN known.exhausted ELSE 0 END;
        known.sure_seq := greatest(stream.first_after - 1, CASE WHEN stalled THEN seen.floor_seq END, 0);
    END IF;
    known.exhausted := least(known.exhausted, seen.redelivered);

    IF stalled AND certain OR seen.redelivered - seen.in_flight > known.exhausted THEN
        known.exhausted := greatest(known.exhausted, seen.redelivered - seen.in_flight);
        known.cleared_seq := least(known.cleared_seq, known.sure_seq);
        known.gone_seq := greatest(known.gone_seq, seen.last_seq);
        known.sure_seq := known.gone_seq;
    ELSIF stalled THEN
        IF stream.readable THEN
            known.stream_seq := least(known.stream_seq, greatest(before.stream_seq, seen.floor_seq));
        END IF;
    ELSIF seen.redelivered = known.exhausted THEN
        known.sure_seq := greatest(known.stream_seq, known.gone_seq);
    END IF;
END
$$;
