-- SQL for a row r that holds only a table's key, read from an expression of type text[].
CREATE OR REPLACE FUNCTION @schema@._typed_key_sql(rel regclass, source text) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT format('(SELECT %s) r', string_agg(format('(%s)[%s]::%s AS %I', source, k.place, k.type, k.name), ', '))
    FROM @schema@._key_columns(rel) k
$$;
