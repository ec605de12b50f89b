-- Takes the fingerprint of a table whose triggers track has just attached.
CREATE OR REPLACE FUNCTION @schema@._triggers_attached(rel regclass) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    allowed boolean;
BEGIN
    allowed := @schema@._only_for('_attach_triggers');
    PERFORM @schema@._look_at_table((@schema@._tracked_table(rel)).aggregate_type, true);
    RETURN allowed;
END
$$;
