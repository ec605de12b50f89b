-- The index that tells a table's rows apart: its primary key, or else its replica identity.
CREATE OR REPLACE FUNCTION @schema@._key_index(rel regclass) RETURNS oid
LANGUAGE sql STABLE AS $$
    SELECT i.indexrelid FROM pg_catalog.pg_index i WHERE i.indrelid = rel AND (i.indisprimary OR i.indisreplident)
    ORDER BY i.indisprimary DESC LIMIT 1
$$;
