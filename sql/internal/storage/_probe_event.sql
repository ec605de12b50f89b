-- The kept event that has this id, or else this scoped idempotency key, for a SERIALIZABLE writer, who
-- must not read an index (see _count_serializable). It inserts a row that claims the id or key, and deletes
-- it again if that worked. Otherwise the upsert hands over the event, and locks it.
CREATE OR REPLACE FUNCTION @schema@._probe_event(wanted_id uuid, scoped_key text) RETURNS @schema@.event
LANGUAGE plpgsql @plan_by_index@ AS $$
DECLARE
    own_id bigint := -nextval('@schema@.probe');
    probed record;
    -- Before the insert, whose lock would have _recount_events search for an event of this transaction.
    ignored text := @schema@._counted_events();
BEGIN
    IF wanted_id IS NOT NULL THEN
        INSERT INTO @schema@.event AS e (id, ref, seq, created_at, event_id, aggregate_type, aggregate_id, event_type)
        VALUES (own_id, 0, own_id, now(), wanted_id, '', '', '')
        ON CONFLICT (event_id) DO UPDATE SET uncounted = e.uncounted
        RETURNING e.ctid AS address, e AS event INTO probed;
    ELSE
        INSERT INTO @schema@.event AS e (id, ref, seq, created_at, event_id, aggregate_type, aggregate_id, event_type,
                                         idempotency_key)
        VALUES (own_id, 0, own_id, now(), gen_random_uuid(), '', '', '', scoped_key)
        ON CONFLICT (idempotency_key) WHERE idempotency_key IS NOT NULL DO UPDATE SET uncounted = e.uncounted
        RETURNING e.ctid AS address, e AS event INTO probed;
    END IF;
    IF (probed.event).id <> own_id THEN
        RETURN probed.event;
    END IF;
    DELETE FROM @schema@.event e WHERE e.ctid = probed.address;
    RETURN NULL;
END
$$;
