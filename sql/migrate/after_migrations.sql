-- What a superuser has just created goes to the outbox's owner, whose functions must be able to use it.
DO $$
DECLARE
    owner regrole := (SELECT relowner FROM pg_class WHERE oid = '@schema@.event'::regclass);
    created record;
BEGIN
    FOR created IN
        SELECT i.type, i.identity FROM pg_depend d, pg_identify_object(d.classid, d.objid, 0) i
        WHERE d.refclassid = 'pg_namespace'::regclass AND d.refobjid = '@schema@'::regnamespace
          AND d.objid <> ALL (current_setting('outbox.earlier')::oid[]) AND i.type IN ('table', 'sequence', 'type')
          AND pg_get_userbyid(owner) <> current_user
        ORDER BY i.type DESC
    LOOP
        EXECUTE format('ALTER %s %s OWNER TO %s', created.type, created.identity, owner);
    END LOOP;
END
$$;
