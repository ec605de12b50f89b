-- The numbers of the key's columns, in its order. Empty if the table has no key.
CREATE OR REPLACE FUNCTION @schema@._key_numbers(rel regclass) RETURNS integer[]
LANGUAGE sql STABLE AS $$
    SELECT ARRAY(SELECT i.indkey[n]::integer FROM pg_index i, generate_series(0, i.indnkeyatts - 1) n
                 WHERE i.indexrelid = (SELECT @schema@._key_index(rel)) ORDER BY n)
$$;
