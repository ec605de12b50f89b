-- Calls track on each table of a schema but those in `skip`. Returns a row for each table, with its aggregate type or the
-- reason why it was left out. Partitions go with their table. It runs with the caller's rights.
CREATE OR REPLACE FUNCTION @schema@.track_schema(schema regnamespace, skip regclass[] DEFAULT '{}')
RETURNS TABLE ("table" regclass, aggregate_type text, left_out text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    tables regclass[] := ARRAY(
        SELECT c.oid FROM pg_class c
        WHERE c.relnamespace = schema AND c.relkind IN ('r', 'p', 'm', 'f')
          AND NOT EXISTS (SELECT FROM pg_class root WHERE c.relispartition AND root.oid = pg_partition_root(c.oid)
                                                      AND root.relnamespace = schema)
        ORDER BY c.relname);
    tracked regclass[] := ARRAY(SELECT g.tgrelid FROM pg_trigger g WHERE g.tgname = '@schema@_track' AND g.tgparentid = 0);
    secrets jsonb;
    twin text;
BEGIN
    IF schema IS NULL OR skip IS NULL OR array_position(skip, NULL) IS NOT NULL THEN
        RAISE EXCEPTION 'outbox: schema and skip must not be or hold NULL' USING ERRCODE = 'invalid_parameter_value';
    ELSIF schema::text IN ('@schema@', 'information_schema') OR starts_with(schema::text, 'pg_') THEN
        RAISE EXCEPTION 'outbox: schema % belongs to PostgreSQL or to the outbox itself', schema
            USING ERRCODE = 'invalid_parameter_value';
    END IF;
    -- All at once, so that the writers of one table do not wait while it waits for another's.
    PERFORM @schema@._lock_briefly(ARRAY(SELECT t FROM unnest(tables) t WHERE t <> ALL (skip)), false);
    secrets := @schema@._known_secrets(schema);
    FOREACH "table" IN ARRAY tables LOOP
        aggregate_type := NULL;
        left_out := CASE WHEN "table" = ANY (skip) THEN 'it was named in skip'
                         WHEN EXISTS (SELECT FROM pg_depend d WHERE d.classid = 'pg_class'::regclass AND d.objid = "table"
                                                                AND d.deptype = 'e') THEN 'it belongs to an extension' END;
        BEGIN
            aggregate_type := CASE WHEN left_out IS NULL THEN @schema@.track("table") END;
            -- Only now is it known what the table withholds by itself. Raising undoes the tracking.
            twin := CASE WHEN left_out IS NULL AND "table" <> ALL (tracked) THEN @schema@._withholding_twin("table", secrets) END;
            IF twin IS NOT NULL THEN
                RAISE invalid_parameter_value USING MESSAGE = format('it has columns that %s withholds: call track on it', twin);
            END IF;
        EXCEPTION WHEN invalid_parameter_value OR insufficient_privilege THEN
            aggregate_type := NULL;
            left_out := regexp_replace(SQLERRM, '^outbox: ', '');
        END;
        RETURN NEXT;
    END LOOP;
END
$$;
