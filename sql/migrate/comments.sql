-- Gives each public function and view the comment at the top of its file, from outbox.comments.
DO $$
DECLARE
    object record;
BEGIN
    FOR object IN
        SELECT o.target, c.value FROM jsonb_each_text(current_setting('outbox.comments')::jsonb) c, LATERAL (
            SELECT 'FUNCTION ' || p.oid::regprocedure FROM pg_proc p
            WHERE p.pronamespace = '@schema@'::regnamespace AND p.proname = c.key::name
              AND strpos(@schema@._manifest(), ' function ' || p.oid::regprocedure) > 0
            UNION ALL
            SELECT 'VIEW ' || v.oid::regclass FROM pg_class v WHERE v.oid = to_regclass('@schema@.' || c.key)) o (target)
    LOOP
        EXECUTE format('COMMENT ON %s IS %L', object.target, object.value);
    END LOOP;
    COMMENT ON FUNCTION @schema@.installed() IS 'The schema''s version, and the oldest binary that can serve it.';
    COMMENT ON TABLE @schema@.journal IS 'The record of decisions: settings, retries, skips, losses, epochs.';
END
$$;
