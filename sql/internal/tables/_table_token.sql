-- Names one physical table, whose columns keep their numbers. A restore can repeat an oid by chance, so it includes
-- the transaction that created the table, unless the caller's snapshot is older than that.
CREATE OR REPLACE FUNCTION @schema@._table_token(rel regclass) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT concat_ws('.', rel::oid, (SELECT a.xmin FROM pg_attribute a WHERE a.attrelid = rel AND a.attnum = -1))
$$;
