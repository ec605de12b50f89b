-- The statement trigger of a tracked table. It fires after the row triggers, and stores what they still hold.
CREATE OR REPLACE FUNCTION @schema@._capture_statement() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    ignored boolean;
BEGIN
    IF current_setting('@schema@.holding', true) <> '' THEN
        ignored := @schema@._store_held();
    END IF;
    RETURN NULL;
END
$$;
