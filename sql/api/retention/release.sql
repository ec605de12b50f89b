-- Ends a hold, on record. False if there is none of that name.
CREATE OR REPLACE FUNCTION @schema@.release(name text) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM @schema@._check_name('name', name);
    DELETE FROM @schema@.named_hold h WHERE h.name = release.name;
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    PERFORM @schema@._write_journal('release', NULL, jsonb_build_object('name', name));
    RETURN true;
END
$$;
