-- Names the roles whose levels an upgrade could not judge, and that no --grant or --revoke has settled.
-- One that is connected, or that could emit and not by default privileges, is probably the application,
-- whose emits would fail from the commit on.
DO $$
DECLARE
    role regrole;
    kept text;
    undecided oid[] := coalesce(nullif(current_setting('outbox.undecided', true), ''), '{}');
    doubtful oid[] := coalesce(nullif(current_setting('@schema@.doubtful', true), ''), '{}');
    cut_off text := (SELECT string_agg(u::regrole::text, ', ') FROM unnest(undecided) u
                     WHERE u = ANY (doubtful) AND NOT has_function_privilege(u, '@schema@._is_writer()', 'EXECUTE'));
BEGIN
    IF cut_off IS NOT NULL THEN
        RAISE EXCEPTION 'outbox: could not judge role %, which can emit now and could not afterwards', cut_off
            USING HINT = 'Nothing was changed. Migrate again with --grant ROLE=LEVEL for each level that each needs, '
                         'or with --revoke ROLE=writer if it needs none.';
    END IF;
    FOREACH role IN ARRAY undecided LOOP
        CONTINUE WHEN role::oid = ANY (doubtful);
        kept := (SELECT string_agg(r.level, ', ') FROM @schema@._access_record() r WHERE r.member = role);
        IF kept IS NULL AND EXISTS (
            SELECT FROM pg_stat_activity a
            WHERE a.datname = current_database() AND pg_has_role(a.usesysid, role, 'MEMBER')
              AND NOT pg_has_role(a.usesysid, (SELECT relowner FROM pg_class WHERE oid = '@schema@.event'::regclass), 'USAGE'))
        THEN
            RAISE EXCEPTION 'outbox: could not judge role %, which is in use: it was given every function, and so had all levels', role
                USING HINT = format('Nothing was changed. Migrate again with --grant %1$s=LEVEL for each level '
                                    'that it needs, or with --revoke %1$s=writer if it needs none.', role);
        END IF;
        RAISE WARNING 'outbox: could not judge role %, which was given every function and so had all levels. It now has %. %',
            role, coalesce(kept, 'none'), format('If it needs more, run: outboxd migrate --grant %s=LEVEL', role);
    END LOOP;
END
$$;
