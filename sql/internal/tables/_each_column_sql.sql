-- SQL for an array that applies a function to the named columns of a row.
CREATE OR REPLACE FUNCTION @schema@._each_column_sql(function text, source text, names text[]) RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
    FOR i IN 1 .. cardinality(names) LOOP
        names[i] := format('%s(%s.%I)', function, source, names[i]);
    END LOOP;
    RETURN 'ARRAY[' || array_to_string(names, ', ') || ']';
END
$$;
