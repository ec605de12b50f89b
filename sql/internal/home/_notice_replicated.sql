-- Fires only where a subscription or a loader writes the outbox's own rows. Those bring their ids but leave the
-- sequences alone, so the next emit here must catch up, even if one has done so before.
CREATE OR REPLACE FUNCTION @schema@._notice_replicated() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF pg_sequence_last_value('@schema@.in_step') <> 0 AND NEW.id > @schema@._last_position() THEN
        PERFORM setval('@schema@.inherited', -1), setval('@schema@.arrived_in', 0), setval('@schema@.in_step', 0);
    END IF;
    RETURN NEW;
END
$$;
