-- The tracked table that a trigger on `member` writes for, and its aggregate type. A trigger's arguments are its
-- owner's to choose, so the type that it claims must be on record for the table, or be nobody's and the table's name.
CREATE OR REPLACE FUNCTION @schema@._tracked_root(member regclass, claimed text, OUT root regclass, OUT type text)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    known regclass := (SELECT t.rel FROM @schema@.tracked t WHERE t.aggregate_type = claimed);
BEGIN
    -- Nothing here reads a catalog with the writer's snapshot, which may be older than the table.
    FOR root IN SELECT member UNION ALL SELECT a.relid FROM pg_partition_ancestors(member) a LOOP
        IF root = known THEN
            type := claimed;
            RETURN;
        END IF;
        type := @schema@._table_name(root);
        -- A table that was dropped and restored has a new oid.
        IF type = claimed AND pg_describe_object('pg_class'::regclass, known, 0) IS NULL THEN
            RETURN;
        END IF;
    END LOOP;
    -- After truncation or a schema-only dump there is no record, and a renamed table goes by its present name.
    IF EXISTS (SELECT FROM @schema@.tracked) THEN
        RAISE EXCEPTION 'outbox: a trigger on % claims the aggregate type %, which is not that table''s', member, claimed
            USING ERRCODE = 'insufficient_privilege', HINT = 'Call @schema@.track on the table, or drop the trigger.';
    END IF;
END
$$;
