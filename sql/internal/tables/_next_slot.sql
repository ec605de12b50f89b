-- Goes on from a held setting that is full, to the next one or by storing them all.
CREATE OR REPLACE FUNCTION @schema@._next_slot() RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    slot integer := current_setting('@schema@.holding');
BEGIN
    IF slot >= 32 THEN
        PERFORM @schema@._store_held();
        slot := 0;
    END IF;
    RETURN set_config('@schema@.holding', (slot + 1)::text, true) IS NOT NULL;
END
$$;
