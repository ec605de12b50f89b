-- On the source: the tables that a name on the command line could mean. As SQL reads it, and failing that with or
-- without its schema and quotes, in any letter case.
SELECT pg_catalog.json_agg(c.oid::bigint)
FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace,
     LATERAL (SELECT pg_catalog.replace($1, '"', '')) given (name),
     LATERAL (SELECT CASE WHEN given.name = n.nspname || '.' || c.relname THEN 0
                          WHEN given.name = c.relname THEN 2 - pg_catalog.pg_table_is_visible(c.oid)::integer
                          ELSE 4 - pg_catalog.pg_table_is_visible(c.oid)::integer END) fit (distance)
WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f')
  AND pg_catalog.lower(given.name) IN (pg_catalog.lower(c.relname::text COLLATE "default"),
                                       pg_catalog.lower((n.nspname || '.' || c.relname) COLLATE "default"))
GROUP BY fit.distance ORDER BY fit.distance LIMIT 1
