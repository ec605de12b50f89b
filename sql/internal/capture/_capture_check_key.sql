-- Events always carry the key, so this raises if that of `described` has a column that the captured table withholds.
CREATE OR REPLACE FUNCTION @schema@._capture_check_key(entry @schema@.captured, described jsonb) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM @schema@._reject('table ' || entry.aggregate_type, format(
        'has the withheld column %I in its key. Give it another key, or name the column with --expose', n.name))
    FROM jsonb_to_recordset(described -> 'columns') n (id integer, name text)
    WHERE n.id IN (SELECT jsonb_array_elements_text(described -> 'key')::integer)
      AND (n.name = ANY (entry.excluded) OR EXISTS (
          SELECT FROM @schema@._captured_columns(entry) c
          WHERE NOT c.carried AND (c.name = n.name OR c.id = n.id AND described -> 'oid' = entry.described -> 'oid')));
END
$$;
