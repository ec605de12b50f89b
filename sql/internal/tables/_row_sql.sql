-- What a table's events carry under a present choice: the `names` of the columns, those of the key, and the `shape`.
-- And SQL expressions on a row `source`: its aggregate id, and the JSON of its key and columns, with json_nulls.
--
-- `tracked_key` stands in where no key is to be seen (it was dropped, or is newer than the snapshot), or the key has a
-- withheld column. If those columns are gone too, all that is published is the key.
CREATE OR REPLACE FUNCTION @schema@._row_sql(rel regclass, choice jsonb, tracked_key text[], source text,
                                             OUT names text[], OUT keys text[], OUT shape json, OUT id text,
                                             OUT key text, OUT image text, OUT json_nulls text)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    present text[] := @schema@._column_names(rel);
    types oid[];
    key_types oid[];
    cells text[];
    key_cells text[];
    nulls text[];
    cell text;
BEGIN
    SELECT array_agg(c.name ORDER BY c.number), array_agg(coalesce(@schema@._builtin_type(c.type), 0) ORDER BY c.number),
           format('{"table":"%s","columns":{%s}}', choice ->> 'table',
                  string_agg(format('%s:[%s,%s]', to_json(c.name), c.number, to_json(c.type)), ',' ORDER BY c.number))
    INTO names, types, shape FROM @schema@._choice_columns(choice) c WHERE c.published;
    IF names IS NULL THEN
        RETURN;
    END IF;
    keys := ARRAY(SELECT present[n] FROM unnest(@schema@._key_numbers(rel)) n);
    IF keys = '{}' OR NOT keys <@ names THEN
        keys := CASE WHEN tracked_key <@ names THEN tracked_key ELSE names END;
    END IF;

    FOR i IN 1 .. cardinality(names) LOOP
        cell := format(CASE WHEN @schema@._is_plain_type(types[i]) THEN 'to_json(%s.%I)::text COLLATE "C"'
                            ELSE '@schema@._cell(%s.%I) COLLATE "C"' END, source, names[i]);
        cells[i] := format('%L, coalesce(%s, ''null'')', CASE WHEN i > 1 THEN ',' ELSE '' END || to_json(names[i]) || ':', cell);
        IF names[i] = ANY (keys) THEN
            key_cells[array_position(keys, names[i])] := cell;
            key_types := key_types || types[i];
        END IF;
        -- A type that is not built in may be a domain over json.
        IF types[i] IN (0, 'json'::regtype, 'jsonb'::regtype) THEN
            nulls := nulls || names[i];
        END IF;
    END LOOP;
    image := format('''{'' || array_to_string(ARRAY[%s], '''') || ''}''', array_to_string(cells, ', '));
    key := format('''{'' || %s || ''}''', (
        SELECT string_agg(format('%L || coalesce(%s, ''null'')', to_json(k.name) || ':', k.cell), ' || '','' || ')
        FROM unnest(keys, key_cells) k (name, cell)));
    IF @schema@._has_unmapped() THEN
        image := format('@schema@._escape_unmapped(%s)', image);
        key := format('@schema@._escape_unmapped(%s)', key);
    END IF;
    json_nulls := CASE WHEN nulls IS NULL THEN quote_literal('') || '::text'
                       ELSE format('@schema@._json_nulls(%L, %s COLLATE "C")', nulls,
                                   @schema@._each_column_sql('@schema@._cell', source, nulls)) END;
    id := CASE WHEN cardinality(keys) = 1 AND key_types[1]::regtype = ANY ('{int2, int4, int8, uuid}'::regtype[])
               THEN format('concat(%s.%I)', source, keys[1])
               ELSE format('@schema@._row_id(%s COLLATE "C")', @schema@._each_column_sql(
                   CASE WHEN (SELECT bool_and(@schema@._is_plain_key(t)) FROM unnest(key_types) t) THEN 'concat'
                        ELSE '@schema@._key_part' END, source, keys)) END;
END
$$;
