-- The body of grant_access and revoke_access. Returns whether the record changed.
CREATE OR REPLACE FUNCTION @schema@._change_access(role text, level text, wanted boolean) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    -- The name as given, else as SQL would read it.
    grantee oid := coalesce((SELECT oid FROM pg_roles WHERE rolname = role),
                            (SELECT oid FROM pg_roles WHERE lower(role) = rolname OR role = quote_ident(rolname)));
    entry jsonb := jsonb_build_object('member', grantee, 'level', lower(level));
    members jsonb := @schema@._lock_access();
    undecided text := nullif(current_setting('outbox.undecided', true), '');
BEGIN
    level := lower(level);
    IF level IS NULL OR level NOT IN ('writer', 'publisher', 'operator', 'consumer') THEN
        PERFORM @schema@._reject('level', format('must be writer, publisher, operator or consumer, not %L', level));
    ELSIF grantee IS NULL THEN
        RAISE EXCEPTION 'outbox: role % does not exist', quote_nullable(role)
            USING ERRCODE = 'undefined_object', HINT = 'Create it first: the outbox creates no roles.';
    END IF;
    -- See sql/migrate/undecided_roles.sql.
    IF undecided IS NOT NULL THEN
        PERFORM set_config('outbox.undecided', array_remove(undecided::oid[], grantee)::text, true);
    END IF;
    PERFORM @schema@._apply_access(
        (SELECT coalesce(jsonb_agg(m), '[]') FROM jsonb_array_elements(members || entry) m WHERE wanted OR m <> entry),
        grantee);
    IF NOT wanted AND has_function_privilege(grantee, format('@schema@._is_%s()', level), 'EXECUTE') THEN
        RAISE WARNING 'outbox: role % still has the % level: as the owner, a superuser, or a member of a role that has it',
            grantee::regrole, level;
    END IF;
    IF (members @> jsonb_build_array(entry)) = (@schema@._lock_access() @> jsonb_build_array(entry)) THEN
        RETURN false;
    END IF;
    PERFORM @schema@._write_journal(CASE WHEN wanted THEN 'grant_access' ELSE 'revoke_access' END, NULL,
                                    jsonb_build_object('role', pg_get_userbyid(grantee), 'level', level));
    RETURN true;
END
$$;
