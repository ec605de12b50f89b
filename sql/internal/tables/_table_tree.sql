-- A table with all its partitions and children. Unlike pg_partition_tree, it locks none of them.
CREATE OR REPLACE FUNCTION @schema@._table_tree(rel regclass) RETURNS SETOF regclass
LANGUAGE sql STABLE ROWS 5 AS $$
    WITH RECURSIVE tree (member) AS (
        SELECT rel::oid
        UNION
        SELECT i.inhrelid FROM tree JOIN pg_catalog.pg_inherits i ON i.inhparent = tree.member)
    SELECT member::regclass FROM tree
$$;
