-- Forgets all events, numbers, keys and positions, and takes a new source. Settings, routes, grants and tracking stay.
-- It is for test databases, and needs the setting allow_reset. Publishers may run meanwhile.
CREATE OR REPLACE FUNCTION @schema@.reset() RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off SET lock_timeout = '5s' AS $$
DECLARE
    -- The last has deferred triggers, and _forget_sizes empties it.
    kept constant name[] := '{setting, routing, granted, consumer_claim, tracked, table_memory, capture,
                              capture_report, captured, captured_key, transaction_size}';
    -- An older snapshot would hide rows from DELETE. Otherwise DELETE is faster, and lets readers go on.
    sees_all constant boolean := current_setting('transaction_isolation') = 'read committed';
    tables regclass[];
    each_table regclass;
BEGIN
    PERFORM @schema@._restore_settings();
    IF NOT @schema@._get_setting('allow_reset')::boolean THEN
        RAISE EXCEPTION 'outbox: reset would erase every event of database %, and allow_reset is off', current_database()
            USING ERRCODE = 'object_not_in_prerequisite_state',
                  HINT = 'In a test database, call @schema@.configure(''allow_reset'', ''true'') first.';
    END IF;
    -- Users' tables in the schema are not on the list. The counters come first, as in an emit.
    tables := ARRAY(SELECT c.oid FROM pg_class c JOIN @schema@._access_list() l ON l.name = c.relname
                    WHERE c.relnamespace = '@schema@'::regnamespace AND c.relkind = 'r' AND c.relname <> ALL (kept)
                    ORDER BY c.relname <> 'counter', c.oid);
    PERFORM @schema@._lock_tables(tables, CASE WHEN sees_all THEN 'EXCLUSIVE' ELSE 'ACCESS EXCLUSIVE' END);
    FOREACH each_table IN ARRAY tables LOOP
        CONTINUE WHEN pg_relation_size(each_table) = 0;
        EXECUTE CASE WHEN sees_all THEN 'DELETE FROM ' ELSE 'TRUNCATE ' END || each_table;
    END LOOP;
    PERFORM @schema@._forget_sizes();
    UPDATE @schema@.tracked SET since = now(), had_rows = true;
    UPDATE @schema@.captured SET since = now(), had_rows = true, backfill = 'none', backfill_key = NULL, backfill_rows = 0;
    DELETE FROM @schema@.setting s WHERE s.name = 'source';
    PERFORM @schema@._seed();
    PERFORM @schema@._write_journal('reset', NULL, jsonb_build_object('source', @schema@._get_setting('source')));
END
$$;
