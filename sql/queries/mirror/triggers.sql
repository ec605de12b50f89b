-- The statements that disable those triggers and rules of table $1 which a replica would not fire, or NULL.
WITH tree AS (SELECT $1::oid AS member UNION SELECT relid FROM pg_partition_tree($1::oid))
SELECT string_agg(statement, '; ')
FROM (SELECT format('ALTER TABLE %s DISABLE TRIGGER %I', t.tgrelid::regclass, t.tgname)
      FROM tree JOIN pg_trigger t ON t.tgrelid = tree.member
      -- 28 is INSERT, DELETE and UPDATE.
      WHERE t.tgenabled = 'O' AND NOT t.tgisinternal AND t.tgtype & 28 <> 0
      UNION ALL
      SELECT format('ALTER TABLE %s DISABLE RULE %I', w.ev_class::regclass, w.rulename)
      FROM pg_rewrite w WHERE w.ev_class = $1::oid AND w.ev_enabled = 'O') found (statement)
