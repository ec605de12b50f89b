-- Ends a printed statement unless the upgrade before it has committed: until then, emits may wait in the old functions.
DO $$
BEGIN
    PERFORM set_config('outbox.stop', (
        NOT EXISTS (SELECT FROM pg_proc p WHERE p.oid = to_regprocedure('@schema@._manifest()')
                    AND strpos(p.prosrc, current_setting('outbox.build')) > 0)
        OR EXISTS (SELECT FROM pg_locks l WHERE l.pid = pg_backend_pid() AND l.mode = 'AccessExclusiveLock'
                   AND l.relation = to_regclass('@schema@.event')))::text, true);
END
$$;
