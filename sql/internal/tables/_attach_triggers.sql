-- The table owner's half of track: attaches the triggers of a table that was just enlisted. They carry all that they need
-- as arguments, for a writer whose snapshot is older than the record, and for when the outbox's tables are emptied.
CREATE OR REPLACE FUNCTION @schema@._attach_triggers(entry @schema@.tracked) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    member regclass;
    -- See _only_for.
    ignored boolean;
BEGIN
    EXECUTE format('CREATE OR REPLACE TRIGGER @schema@_track AFTER INSERT OR UPDATE OR DELETE ON %s '
                   'FOR EACH ROW EXECUTE FUNCTION @schema@._capture_change(%L, %L, %L)', entry.rel, entry.aggregate_type,
                   ARRAY(SELECT k.name FROM @schema@._key_columns(entry.rel) k),
                   CASE WHEN entry.choice ->> 'later' = 'published' THEN entry.choice - 'columns' ELSE entry.choice END);
    FOR member IN SELECT @schema@._table_tree(entry.rel) LOOP
        EXECUTE format('CREATE OR REPLACE TRIGGER @schema@_statement AFTER INSERT OR UPDATE OR DELETE ON %s '
                       'EXECUTE FUNCTION @schema@._capture_statement()', member);
        EXECUTE format('CREATE OR REPLACE TRIGGER @schema@_truncate BEFORE TRUNCATE ON %s '
                       'EXECUTE FUNCTION @schema@._refuse_truncate()', member);
        -- ALWAYS is also under session_replication_role = replica. Later partitions inherit it.
        EXECUTE format('ALTER TABLE ONLY %s ENABLE ALWAYS TRIGGER @schema@_track, '
                       'ENABLE ALWAYS TRIGGER @schema@_statement, ENABLE ALWAYS TRIGGER @schema@_truncate', member);
    END LOOP;
    ignored := @schema@._triggers_attached(entry.rel);
    RETURN entry.aggregate_type;
-- The handler makes this a subtransaction, so that a later change of the triggers in the same transaction has another xmin.
EXCEPTION WHEN lock_not_available THEN
    RAISE;
END
$$;
