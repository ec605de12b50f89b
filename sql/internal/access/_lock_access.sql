-- Waits for migrations and other changes of access, since GRANT fails rather than waits, and returns
-- _access_record as JSON. The key is that of sql/migrate/begin.sql.
CREATE OR REPLACE FUNCTION @schema@._lock_access() RETURNS jsonb
LANGUAGE sql AS $$
    SELECT pg_advisory_xact_lock(31372865143011428 # @schema_key@);
    SELECT coalesce(jsonb_agg(r), '[]') FROM @schema@._access_record() r
$$;
