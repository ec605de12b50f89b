-- The receipt with the highest sequence at or below `stream_seq`, or NULL. With `not_after`, only
-- those recorded no later than that event's: ones that the stream gave before it lost that event.
CREATE OR REPLACE FUNCTION @schema@._receipt_before(stream smallint, stream_seq bigint, not_after uuid) RETURNS json
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp @plan_in_order@ AS $$
DECLARE
    latest timestamptz := (@schema@._last_receipt((SELECT e.id FROM @schema@.event e WHERE e.event_id = not_after))).sent_at;
    top bigint := stream_seq;
    found_one record;
BEGIN
    LOOP
        FOR found_one IN SELECT * FROM @schema@._last_receipts(stream, 0, top, CASE WHEN latest IS NULL THEN 1 ELSE 1000 END) LOOP
            IF found_one.sent_at <= coalesce(latest, 'infinity') THEN
                RETURN json_build_object('stream_seq', found_one.stream_seq, 'generation', found_one.generation,
                                         'event_id', (SELECT e.event_id FROM @schema@.event e WHERE e.id = found_one.event));
            END IF;
        END LOOP;
        IF NOT FOUND THEN
            RETURN NULL;
        END IF;
        -- Two receipts can name one sequence, so the last is looked at again.
        top := least(found_one.stream_seq, top - 1);
    END LOOP;
END
$$;
