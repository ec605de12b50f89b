-- New names for what schema 1 created. Those that an emit uses stay, since one may be waiting behind this migration.
ALTER TABLE @schema@.aside RENAME TO isolated;
ALTER INDEX @schema@.aside_pkey RENAME TO isolated_pkey;
ALTER INDEX @schema@.aside_parked RENAME TO isolated_parked;
ALTER INDEX @schema@.aside_due RENAME TO isolated_due;
ALTER SEQUENCE @schema@.fence RENAME TO wal_flush;

-- The triggers on users' tables follow their functions.
DO $$
DECLARE
    name text;
BEGIN
    FOREACH name IN ARRAY '{capture_change, capture_adopted, refuse_truncate}'::text[] LOOP
        IF to_regproc('@schema@.' || name) IS NOT NULL THEN
            EXECUTE format('ALTER FUNCTION @schema@.%I RENAME TO %I', name, '_' || name);
        END IF;
    END LOOP;
END
$$;
