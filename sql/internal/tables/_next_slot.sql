-- Goes on from a held setting that is full, to the next one or by storing them all.
CREATE OR REPLACE FUNCTION @schema@._next_slot() RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    slot integer := current_setting('@schema@.holding')::integer & 31;
BEGIN
    IF slot = 31 THEN
        PERFORM @schema@._store_held();
    END IF;
    RETURN set_config('@schema@.holding', ((slot + 1) & 31)::text, true) IS NOT NULL;
END
$$;
