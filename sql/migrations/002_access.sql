-- The record of grants: a role has a level if it holds REFERENCES on that column. As a privilege, the record
-- follows renamed and dropped roles and survives truncation and schema-only dumps. As one on a column, it is
-- given by no default privilege and by no GRANT ... ON ALL TABLES.
CREATE TABLE outbox.granted (
    writer    boolean,
    publisher boolean,
    operator  boolean,
    consumer  boolean,
    CONSTRAINT has_no_rows CHECK (false)
);

-- Whose each consumer name is. First uses that run side by side each add a row, so that none waits; the
-- earliest counts.
CREATE TABLE outbox.consumer_claim (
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
CREATE DOMAIN outbox.redaction_time AS timestamptz DEFAULT CASE WHEN false THEN now() END
    CONSTRAINT "under session_replication_role = replica, call outbox.emit"
    CHECK (VALUE IS NOT NULL OR current_setting('session_replication_role') <> 'replica');

-- Schema 1 took a role for a writer if it could execute is_writer, and so on. A role that can also execute
-- grant_access, which no level gives, got all functions at once. For it, only a level's privileges on views are
-- evidence, and none if it has those of all levels: installing gave them to whoever had default privileges.
DO $$
DECLARE
    holder record;
    kept text[];
    level text;
    undecided oid[] := '{}';
BEGIN
    FOR holder IN
        WITH held (role, object) AS (
            SELECT a.grantee, p.proname::text FROM pg_proc p, aclexplode(p.proacl) a
            WHERE p.pronamespace = 'outbox'::regnamespace AND a.grantee NOT IN (0, p.proowner)
            UNION ALL
            SELECT a.grantee, c.relname FROM pg_class c, aclexplode(c.relacl) a
            WHERE c.relnamespace = 'outbox'::regnamespace AND a.privilege_type = 'SELECT'
            UNION ALL
            SELECT a.grantee, 'events.event_id' FROM pg_attribute t, aclexplode(t.attacl) a
            WHERE t.attrelid = to_regclass('outbox.events') AND t.attname = 'event_id'
            UNION ALL
            SELECT a.grantee, 'the schema' FROM pg_namespace n, aclexplode(n.nspacl) a
            WHERE n.nspname = 'outbox' AND a.privilege_type = 'USAGE')
        SELECT role::regrole, array_agg(object) AS objects,
               array_agg(DISTINCT substr(object, 4))
                   FILTER (WHERE object IN ('is_writer', 'is_publisher', 'is_operator', 'is_consumer')) AS levels
        FROM held GROUP BY role ORDER BY role
    LOOP
        CONTINUE WHEN holder.levels IS NULL;
        kept := holder.levels;
        IF NOT holder.objects @> '{the schema}' THEN
            kept := '{}';
            RAISE WARNING 'outbox: removed role % (%), which had no USAGE on the schema',
                holder.role, array_to_string(holder.levels, ', ');
        ELSIF holder.objects @> '{grant_access}' THEN
            kept := array_remove(ARRAY[
                CASE WHEN holder.objects @> '{events.event_id}' THEN 'writer' END,
                CASE WHEN holder.objects @> '{journal}' AND NOT holder.objects @> '{event}' THEN 'operator' END,
                CASE WHEN holder.objects @> '{accepted}' AND NOT holder.objects @> '{journal}' THEN 'consumer' END], NULL);
            IF holder.objects @> '{events.event_id, journal}' THEN
                kept := '{}';
            END IF;
            undecided := undecided || holder.role::oid;
        END IF;
        FOREACH level IN ARRAY kept LOOP
            EXECUTE format('GRANT REFERENCES (%I) ON outbox.granted TO %s', level, holder.role);
        END LOOP;
    END LOOP;
    PERFORM set_config('outbox.undecided', undecided::text, true);
END
$$;

-- Its parameters have changed.
DROP FUNCTION IF EXISTS outbox.tracked_root(regclass, text);

-- The triggers of tracked and adopted tables now fire under the replica role too.
DO $$
DECLARE
    attached record;
BEGIN
    FOR attached IN
        SELECT g.tgname, c.oid::regclass AS rel, pg_has_role(c.relowner, 'USAGE') AS owned, g.tgparentid = 0 AS topmost
        FROM pg_trigger g JOIN pg_class c ON c.oid = g.tgrelid
        WHERE g.tgname IN ('outbox_track', 'outbox_truncate', 'outbox_adopt') AND g.tgenabled = 'O'
    LOOP
        IF attached.owned THEN
            EXECUTE format('ALTER TABLE ONLY %s ENABLE ALWAYS TRIGGER %I', attached.rel, attached.tgname);
        ELSIF attached.topmost AND attached.tgname <> 'outbox_truncate' THEN
            RAISE WARNING 'outbox: writes to % under session_replication_role = replica go unseen until its owner runs %',
                attached.rel, format('SELECT outbox.%s(%L)', substr(attached.tgname, 8), attached.rel);
        END IF;
    END LOOP;
END
$$;
