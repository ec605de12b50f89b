-- Remembers which tables and types exist, for after_migrations.
DO $$
BEGIN
    PERFORM set_config('outbox.earlier', ARRAY(
        SELECT d.objid FROM pg_depend d
        WHERE d.refclassid = 'pg_namespace'::regclass AND d.refobjid = '@schema@'::regnamespace)::text, true);
END
$$;
