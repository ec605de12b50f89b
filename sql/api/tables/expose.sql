-- Publishes columns of a tracked table that are withheld. It runs with the caller's rights, who must own the table.
CREATE OR REPLACE FUNCTION @schema@.expose("table" regclass, columns text[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM @schema@._tracked_table("table");
    IF coalesce(cardinality(columns), 0) = 0 THEN
        RAISE EXCEPTION 'outbox: columns must name at least one' USING ERRCODE = 'invalid_parameter_value';
    END IF;
    PERFORM @schema@._attach_triggers(@schema@._enlist_locked("table", false, NULL, NULL, columns));
END
$$;
