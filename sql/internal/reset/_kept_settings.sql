-- What _keep_settings last wrote, or NULL.
CREATE OR REPLACE FUNCTION @schema@._kept_settings() RETURNS jsonb
LANGUAGE sql STABLE AS $$
    SELECT obj_description('@schema@.setting'::regtype, 'pg_type')::jsonb
$$;
