-- Everything of the outbox's that has privileges, as GRANT names it. Users' objects in the schema are left out.
CREATE OR REPLACE FUNCTION @schema@._access_objects()
RETURNS TABLE (kind text, object text, "column" text, levels text[], owner oid, acl aclitem[])
LANGUAGE sql STABLE AS $$
    WITH installed (name) AS (
        SELECT line[2] FROM regexp_matches(@schema@._manifest(), ' (function|view) ([^\r\n]*)', 'g') line
        UNION SELECT '@schema@._manifest()'
    ), relation AS (
        SELECT c.oid, c.relkind, c.relowner, c.relacl, a.levels
        FROM pg_class c LEFT JOIN @schema@._access_list() a ON a.name = c.relname
        WHERE c.relnamespace = '@schema@'::regnamespace
          AND CASE c.relkind WHEN 'v' THEN c.oid::regclass::text IN (SELECT name FROM installed)
                             ELSE c.relkind IN ('r', 'S') AND a.name IS NOT NULL END
    )
    SELECT 'SCHEMA', n.nspname::text, NULL, NULL::text[], n.nspowner, n.nspacl
    FROM pg_namespace n WHERE n.nspname = '@schema@'
    UNION ALL
    SELECT 'FUNCTION', p.oid::regprocedure::text, NULL, a.levels, p.proowner, coalesce(p.proacl, acldefault('f', p.proowner))
    FROM pg_proc p LEFT JOIN @schema@._access_list() a ON a.name = p.proname
    WHERE p.pronamespace = '@schema@'::regnamespace AND p.oid::regprocedure::text IN (SELECT name FROM installed)
    UNION ALL
    SELECT CASE r.relkind WHEN 'S' THEN 'SEQUENCE' ELSE 'TABLE' END, r.oid::regclass::text, NULL, r.levels, r.relowner, r.relacl
    FROM relation r
    UNION ALL
    -- The sequences of identity columns.
    SELECT 'SEQUENCE', s.oid::regclass::text, NULL, NULL, s.relowner, s.relacl
    FROM relation r JOIN pg_depend d ON d.refclassid = 'pg_class'::regclass AND d.refobjid = r.oid
    JOIN pg_class s ON d.classid = 'pg_class'::regclass AND s.oid = d.objid AND s.relkind = 'S'
    UNION ALL
    SELECT 'TABLE', r.oid::regclass::text, t.attname::text, NULL, r.relowner, t.attacl
    FROM relation r JOIN pg_attribute t ON t.attrelid = r.oid WHERE t.attacl IS NOT NULL AND NOT t.attisdropped
$$;
