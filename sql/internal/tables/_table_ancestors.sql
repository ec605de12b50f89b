-- A table and all those through which a statement can write it.
CREATE OR REPLACE FUNCTION @schema@._table_ancestors(rel regclass) RETURNS SETOF regclass
LANGUAGE sql STABLE ROWS 2 AS $$
    WITH RECURSIVE line (member) AS (
        -- This one also shows what is newer than the snapshot.
        SELECT rel::oid UNION SELECT a.relid::oid FROM pg_partition_ancestors(rel) a
        UNION
        SELECT i.inhparent FROM line JOIN pg_inherits i ON i.inhrelid = line.member)
    SELECT member::regclass FROM line
$$;
