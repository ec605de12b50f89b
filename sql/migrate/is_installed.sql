-- 1 if the schema can say its version. Else 2 if its manifest is that of the build in $1, and else 0.
-- Through the catalogs, which need no privilege on the schema.
SELECT min(CASE p.proname WHEN 'installed' THEN 1 ELSE 2 END)
FROM pg_catalog.pg_proc p JOIN pg_catalog.pg_namespace n ON n.oid = p.pronamespace
WHERE n.nspname = '@schema@'
  AND (p.proname = 'installed' OR p.proname = '_manifest' AND pg_catalog.strpos(p.prosrc, $1) > 0)
