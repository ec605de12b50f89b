-- The schemas in which mirrors keep their state, quoted, and whether that is as this version needs it.
SELECT quote_ident(n.nspname),
       EXISTS (SELECT FROM pg_class h WHERE h.relnamespace = n.oid AND h.relname = 'outboxd_mirror_wait')
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE c.relname = 'outboxd_mirror' AND c.relkind = 'r' AND has_schema_privilege(n.oid, 'USAGE')
  AND has_table_privilege(c.oid, 'SELECT')
