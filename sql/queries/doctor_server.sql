-- What any role can learn of the server and of its own access, with or without the schema.
SELECT json_build_object(
    'role', current_user,
    'fsync', current_setting('fsync')::boolean,
    'autovacuum', current_setting('autovacuum')::boolean AND current_setting('track_counts')::boolean,
    'levels', ARRAY(
        SELECT substr(p.proname, 5) FROM pg_catalog.pg_proc p JOIN pg_catalog.pg_namespace n ON n.oid = p.pronamespace
        WHERE n.nspname = '@schema@' AND p.proname ~ '^_is_(writer|publisher|operator|consumer)$'
          AND has_function_privilege(p.oid, 'EXECUTE')
        ORDER BY 1))
