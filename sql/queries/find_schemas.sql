-- The schemas whose names are LIKE one of $1, and that hold an outbox of any release or, with $2, nothing at all.
-- Through the catalogs, so that an outbox which this role may not use is found too, and reported.
SELECT (
    SELECT coalesce(pg_catalog.json_agg(n.nspname), '[]') FROM pg_catalog.pg_namespace n
    WHERE n.nspname LIKE ANY ($1::pg_catalog.text[])
      AND (n.oid IN (SELECT p.pronamespace FROM pg_catalog.pg_proc p WHERE p.proname IN ('installed', '_manifest'))
           AND n.oid IN (SELECT c.relnamespace FROM pg_catalog.pg_class c WHERE c.relname = 'lane')
           OR $2 AND (SELECT d.objid FROM pg_catalog.pg_depend d
                      WHERE d.refclassid = 'pg_catalog.pg_namespace'::pg_catalog.regclass AND d.refobjid = n.oid
                        AND d.classid <> 'pg_catalog.pg_default_acl'::pg_catalog.regclass LIMIT 1) IS NULL))
