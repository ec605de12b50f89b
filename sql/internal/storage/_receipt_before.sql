-- The receipt with the highest sequence at or below `stream_seq`, or NULL. With `not_after`, only
-- those recorded no later than that event's: ones that the stream gave before it lost that event.
CREATE OR REPLACE FUNCTION @schema@._receipt_before(stream smallint, stream_seq bigint, not_after uuid) RETURNS json
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp @plan_in_order@ AS $$
DECLARE
    latest timestamptz := (@schema@._last_receipt((SELECT e.id FROM @schema@.event e WHERE e.event_id = not_after))).sent_at;
BEGIN
    RETURN (SELECT json_build_object('stream_seq', r.stream_seq, 'generation', r.generation,
                                     'event_id', (SELECT e.event_id FROM @schema@.event e WHERE e.id = r.event))
            FROM @schema@.receipt r
            WHERE r.stream = _receipt_before.stream AND r.stream_seq <= _receipt_before.stream_seq AND NOT r.lost
              AND r.sent_at <= coalesce(latest, 'infinity')
            ORDER BY r.stream_seq DESC LIMIT 1);
END
$$;
