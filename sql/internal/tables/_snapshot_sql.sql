-- SQL expressions on a row r of a tracked table: its key as an array of text, its aggregate id, and the
-- JSON of its key and columns, with json_nulls. They give what _capture_change gives.
-- `key_order` lists the key's columns.
CREATE OR REPLACE FUNCTION @schema@._snapshot_sql(entry @schema@.tracked, OUT key_order text, OUT key_text text,
                                                  OUT id text, OUT key text, OUT image text, OUT json_nulls text)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    chosen record := @schema@._chosen_columns(entry.rel, entry.choice);
    cells text := @schema@._each_column_sql('@schema@._cell', 'r', chosen.names);
    plain boolean;
    plain_key boolean;
    number_key boolean;
BEGIN
    SELECT bool_and(@schema@._is_plain_type(a.atttypid)),
           bool_and(@schema@._is_plain_key(a.atttypid)) FILTER (WHERE a.attname = ANY (chosen.keys)),
           bool_and(a.atttypid::regtype = ANY ('{int2, int4, int8, uuid}'::regtype[]))
               FILTER (WHERE a.attname = ANY (chosen.keys))
    INTO plain, plain_key, number_key
    FROM pg_attribute a WHERE a.attrelid = entry.rel AND a.attname = ANY (chosen.names);

    key_order := (SELECT string_agg(format('r.%I', name), ', ') FROM unnest(chosen.keys) name);
    key_text := @schema@._each_column_sql('concat', 'r', chosen.keys) || ' COLLATE "C"';
    id := CASE WHEN number_key AND cardinality(chosen.keys) = 1 THEN key_order || '::text'
               WHEN plain_key THEN format('@schema@._row_id(%s)', key_text)
               ELSE format('@schema@._row_id(%s COLLATE "C")',
                           @schema@._each_column_sql('@schema@._key_part', 'r', chosen.keys)) END;
    IF plain THEN
        key := format('(SELECT row_to_json(k.*)::text FROM (SELECT %s) k)', key_order);
        image := format('(SELECT row_to_json(k.*)::text FROM (SELECT %s) k)',
                        (SELECT string_agg(format('r.%I', name), ', ') FROM unnest(chosen.names) name));
        json_nulls := 'NULL';
    ELSE
        key := format('@schema@._row_image(%L, %s COLLATE "C")', chosen.keys,
                      @schema@._each_column_sql('@schema@._cell', 'r', chosen.keys));
        image := format('@schema@._row_image(%L, %s COLLATE "C")', chosen.names, cells);
        json_nulls := format('@schema@._json_nulls(%L, %s COLLATE "C")', chosen.names, cells);
    END IF;
END
$$;
