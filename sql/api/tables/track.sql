-- Makes a table emit its changes: of all columns, only `columns`, or all but `exclude`. Returns the
-- aggregate type. Calling it again mends the triggers and guards new partitions against TRUNCATE.
-- It runs with the caller's rights, who must own the table.
CREATE OR REPLACE FUNCTION @schema@.track("table" regclass, columns text[] DEFAULT NULL, exclude text[] DEFAULT NULL)
RETURNS text LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    entry @schema@.tracked := @schema@._enlist_locked("table", false, columns, exclude);
    key text[] := ARRAY(SELECT k.name FROM @schema@._key_columns("table") k);
    member regclass;
BEGIN
    EXECUTE format('CREATE OR REPLACE TRIGGER outbox_track AFTER INSERT OR UPDATE OR DELETE ON %s '
                   'FOR EACH ROW EXECUTE FUNCTION @schema@._capture_change(%s)', "table",
                   concat_ws(', ', quote_literal(entry.aggregate_type), quote_literal(key), quote_literal(entry.choice)));
    FOR member IN SELECT @schema@._table_tree("table") LOOP
        EXECUTE format('CREATE OR REPLACE TRIGGER outbox_truncate BEFORE TRUNCATE ON %s '
                       'EXECUTE FUNCTION @schema@._refuse_truncate()', member);
        -- ALWAYS is also under session_replication_role = replica. Later partitions inherit it.
        EXECUTE format('ALTER TABLE ONLY %s ENABLE ALWAYS TRIGGER outbox_track, ENABLE ALWAYS TRIGGER outbox_truncate',
                       member);
    END LOOP;
    RETURN entry.aggregate_type;
END
$$;
