-- False only for a table that is empty in every snapshot. It goes by the files' sizes, since a query would need rights,
-- could run the owner's functions, and would miss rows that row-level security or an old snapshot hides.
CREATE OR REPLACE FUNCTION @schema@._may_have_rows(rel regclass) RETURNS boolean
LANGUAGE sql AS $$
    SELECT EXISTS (SELECT FROM @schema@._table_tree(rel) member WHERE pg_catalog.pg_relation_size(member) > 0)
$$;
