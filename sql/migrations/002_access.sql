-- The record of grants: a role has a level if it holds REFERENCES on that column. As a privilege, the record
-- follows renamed and dropped roles and survives truncation and schema-only dumps. As one on a column, it is
-- given by no default privilege and by no GRANT ... ON ALL TABLES.
CREATE TABLE @schema@.granted (
    writer    boolean,
    publisher boolean,
    operator  boolean,
    consumer  boolean,
    CONSTRAINT has_no_rows CHECK (false)
);

-- Whose each consumer name is. First uses that run side by side each add a row, so that none waits; the
-- earliest counts.
CREATE TABLE @schema@.consumer_claim (
    consumer   text COLLATE "C" NOT NULL,
    claimed_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    id         uuid NOT NULL DEFAULT gen_random_uuid(),
    -- The name holds across dumps, and the oid across renames.
    role       text NOT NULL,
    role_id    oid NOT NULL,
    PRIMARY KEY (consumer, claimed_at, id)
);

-- The type of events.redacted_at. A view's trigger cannot be made to fire under the replica role, where an
-- insert would report success and store nothing; this check runs regardless. COPY checks a column that it
-- omits only if that has a default.
CREATE DOMAIN @schema@.redaction_time AS timestamptz DEFAULT CASE WHEN false THEN now() END
    CONSTRAINT "under session_replication_role = replica, call @schema@.emit"
    CHECK (VALUE IS NOT NULL OR current_setting('session_replication_role') <> 'replica');

-- Schema 1 took a role for a writer if it could execute is_writer, and so on. A role that can also execute
-- grant_access, which no level gives, got all functions at once. For it, only a level's privileges on views are
-- evidence, and none if it has those of all levels: installing gave them to whoever had default privileges.
-- A role that was given by hand what emit needs stays a writer. One that can emit for a reason that cannot be
-- told is `doubtful`, and sql/migrate/undecided_roles.sql refuses to cut it off.
DO $$
DECLARE
    holder record;
    kept text[];
    level text;
    undecided oid[] := '{}';
    doubtful oid[] := '{}';
    by_default oid[] := '{}';
    by_hand boolean;
    append oid := (SELECT p.oid FROM pg_proc p WHERE p.pronamespace = '@schema@'::regnamespace AND p.proname = 'append');
BEGIN
    FOR holder IN
        WITH held (role, object) AS (
            SELECT a.grantee, p.proname::text FROM pg_proc p, aclexplode(p.proacl) a
            WHERE p.pronamespace = '@schema@'::regnamespace AND a.grantee NOT IN (0, p.proowner)
            UNION ALL
            SELECT a.grantee, c.relname FROM pg_class c, aclexplode(c.relacl) a
            WHERE c.relnamespace = '@schema@'::regnamespace AND a.privilege_type = 'SELECT'
            UNION ALL
            SELECT a.grantee, 'events.event_id' FROM pg_attribute t, aclexplode(t.attacl) a
            WHERE t.attrelid = to_regclass('@schema@.events') AND t.attname = 'event_id'
            UNION ALL
            SELECT a.grantee, 'a way to emit' FROM pg_proc p, aclexplode(p.proacl) a
            WHERE p.oid = append AND a.grantee NOT IN (0, p.proowner)
            UNION ALL
            SELECT a.grantee, 'a way to emit' FROM pg_class c JOIN pg_attribute t ON t.attrelid = c.oid,
                 LATERAL (SELECT * FROM aclexplode(c.relacl) UNION ALL SELECT * FROM aclexplode(t.attacl)) a
            WHERE c.oid = to_regclass('@schema@.events') AND a.privilege_type = 'INSERT' AND a.grantee NOT IN (0, c.relowner)
            UNION ALL
            SELECT a.grantee, CASE d.defaclobjtype WHEN 'f' THEN 'new functions' WHEN 'r' THEN 'new tables'
                                                   ELSE 'new schemas' END
            FROM pg_default_acl d, aclexplode(d.defaclacl) a
            WHERE d.defaclobjtype IN ('f', 'r', 'n') AND d.defaclnamespace IN (0, '@schema@'::regnamespace))
        SELECT role::regrole, array_agg(object) AS objects,
               array_agg(DISTINCT substr(object, 4))
                   FILTER (WHERE object IN ('is_writer', 'is_publisher', 'is_operator', 'is_consumer')) AS levels
        FROM held GROUP BY role ORDER BY role
    LOOP
        by_hand := holder.objects @> '{a way to emit}';
        IF by_hand AND holder.objects @> '{new schemas}' AND holder.objects && '{new functions, new tables}' THEN
            by_hand := false;
            by_default := by_default || holder.role::oid;
        END IF;
        CONTINUE WHEN holder.levels IS NULL AND NOT by_hand;
        kept := coalesce(holder.levels, '{}');
        IF NOT has_schema_privilege(holder.role::oid, '@schema@', 'USAGE') THEN
            CONTINUE WHEN holder.levels IS NULL;
            kept := '{}';
            RAISE WARNING 'outbox: removed role % (%), which had no USAGE on the schema',
                holder.role, array_to_string(holder.levels, ', ');
        ELSIF holder.objects @> '{grant_access}' THEN
            kept := array_remove(ARRAY[
                CASE WHEN holder.objects @> '{events.event_id}' OR by_hand THEN 'writer' END,
                CASE WHEN holder.objects @> '{journal}' AND NOT holder.objects @> '{event}' THEN 'operator' END,
                CASE WHEN holder.objects @> '{accepted}' AND NOT holder.objects @> '{journal}' THEN 'consumer' END], NULL);
            IF holder.objects @> '{events.event_id, journal}' THEN
                kept := '{}';
                IF NOT holder.objects @> '{new functions}' THEN
                    doubtful := doubtful || holder.role::oid;
                END IF;
            END IF;
            undecided := undecided || holder.role::oid;
        ELSIF by_hand AND NOT kept @> '{writer}' THEN
            kept := kept || '{writer}';
            RAISE WARNING 'outbox: role % was given by hand what emit needs, and is now a writer', holder.role;
        END IF;
        FOREACH level IN ARRAY kept LOOP
            EXECUTE format('GRANT REFERENCES (%I) ON @schema@.granted TO %s', level, holder.role);
        END LOOP;
    END LOOP;
    -- Through PUBLIC, as after pg_restore --no-acl, or through several roles together.
    doubtful := doubtful || ARRAY(
        SELECT r.oid FROM pg_roles r
        WHERE has_schema_privilege(r.oid, '@schema@', 'USAGE')
          AND (has_function_privilege(r.oid, append, 'EXECUTE')
               OR has_any_column_privilege(r.oid, to_regclass('@schema@.events'), 'INSERT'))
          AND (r.rolcanlogin AND has_database_privilege(r.oid, current_database(), 'CONNECT')
               OR r.oid IN (SELECT a.grantee FROM pg_namespace n, aclexplode(n.nspacl) a WHERE n.nspname = '@schema@'))
          AND NOT pg_has_role(r.oid, (SELECT p.proowner FROM pg_proc p WHERE p.oid = append), 'USAGE')
          AND NOT EXISTS (SELECT FROM unnest(undecided || by_default) u WHERE pg_has_role(r.oid, u, 'USAGE')));
    PERFORM set_config('outbox.undecided', ARRAY(SELECT DISTINCT unnest(undecided || doubtful) ORDER BY 1)::text, true),
            set_config('@schema@.doubtful', doubtful::text, true);
END
$$;

-- The triggers of tracked and adopted tables now fire under the replica role too.
DO $$
DECLARE
    attached record;
BEGIN
    FOR attached IN
        SELECT g.tgname, c.oid::regclass AS rel, pg_has_role(c.relowner, 'USAGE') AS owned, g.tgparentid = 0 AS topmost
        FROM pg_trigger g JOIN pg_class c ON c.oid = g.tgrelid
        WHERE g.tgname IN ('@schema@_track', '@schema@_truncate', '@schema@_adopt') AND g.tgenabled = 'O'
    LOOP
        IF attached.owned THEN
            EXECUTE format('ALTER TABLE ONLY %s ENABLE ALWAYS TRIGGER %I', attached.rel, attached.tgname);
        ELSIF attached.topmost AND attached.tgname <> '@schema@_truncate' THEN
            RAISE WARNING 'outbox: writes to % under session_replication_role = replica go unseen until its owner runs %',
                attached.rel, format('SELECT @schema@.%s(%L)', substr(attached.tgname, 8), attached.rel);
        END IF;
    END LOOP;
END
$$;
