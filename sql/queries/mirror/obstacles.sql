-- What could refuse the rows of table $1 only because of the order in which they arrive, or NULL.
WITH tree AS (SELECT $1::oid AS member UNION SELECT relid FROM pg_partition_tree($1::oid))
SELECT string_agg(DISTINCT obstacle, ', ')
FROM (SELECT format('unique index %s', i.indexrelid::regclass)
      FROM tree JOIN pg_index i ON i.indrelid = tree.member WHERE i.indisunique AND NOT i.indisprimary
      UNION ALL
      SELECT format('%s %I on %s', CASE c.contype WHEN 'x' THEN 'exclusion constraint' WHEN 'f' THEN 'foreign key'
                                                  ELSE 'deferrable primary key' END, c.conname, c.conrelid::regclass)
      FROM tree JOIN pg_constraint c ON tree.member IN (c.conrelid, c.confrelid)
      WHERE c.contype IN ('x', 'f') OR (c.contype = 'p' AND c.condeferrable)) found (obstacle)
