-- How a row trigger on `member` with these arguments makes its events. `sample` is a NULL row of that table.
-- The arguments are the aggregate type, the key's columns as of track, and the choice of columns.
CREATE OR REPLACE FUNCTION @schema@._trigger_layout(sample anyelement, member regclass, arguments text[])
RETURNS @schema@.trigger_layout LANGUAGE plpgsql @exact_text@ SET jit = off AS $$
DECLARE
    tracked record := @schema@._tracked_root(member, arguments[1]);
    own_names text[] := array_remove(@schema@._column_names(member), NULL);
    types jsonb := jsonb_object(own_names, @schema@._row_types(sample));
    choice jsonb := @schema@._present_choice(tracked.root, @schema@._newest_choice(tracked.root, tracked.type, arguments),
                                             types);
    sql record := @schema@._row_sql(tracked.root, choice, arguments[2]::text[], '($1)');
    layout @schema@.trigger_layout;
BEGIN
    IF sql.names IS NULL THEN
        RETURN layout;
    END IF;
    layout.aggregate_type := tracked.type;
    layout.shape := ',"shape":' || sql.shape;
    layout.keys := sql.keys;
    layout.query := format('SELECT %s, %s, %s, %s', sql.id, sql.key, sql.image, sql.json_nulls);
    -- A withheld column must be of a built-in type too, since masking it would run a domain's checks.
    SELECT bool_and(coalesce(CASE WHEN NOT c.shown THEN c.type IS NOT NULL AND left(c.name, 1) NOT IN (',', ':', '}', ']')
                                  WHEN c.name = ANY (sql.keys) THEN @schema@._is_plain_key(c.type)
                                  ELSE @schema@._is_plain_type(c.type) OR @schema@._is_plain_array(c.type)
                                       OR c.type = 'jsonb'::regtype END, false)),
           bool_or(c.shown AND c.type = 'jsonb'::regtype), bool_or(c.shown AND @schema@._is_plain_array(c.type)),
           bool_or(c.shown AND c.type::regtype = ANY ('{timestamptz, _timestamptz}'::regtype[])),
           bool_or(c.shown AND c.type::regtype = ANY ('{float4, _float4, float8, _float8, bytea, interval}'::regtype[])),
           jsonb_object_agg(c.name, NULL) FILTER (WHERE NOT c.shown),
           array_remove(string_to_array(string_agg(CASE WHEN c.shown THEN chr(1) ELSE ',' || to_json(c.name) || ':null' END,
                                                   '' ORDER BY c.place), chr(1)), ''),
           min(length('{' || to_json(c.name) || ':') + 1) FILTER (
               WHERE c.place = 1 AND sql.keys = ARRAY[c.name] AND cardinality(sql.names) > 1 AND strpos(c.name, ',') = 0
                 AND c.type::regtype = ANY ('{int2, int4, int8, uuid}'::regtype[]))
    INTO layout.plain, layout.has_json, layout.has_arrays, layout.zoned, layout.styled, layout.mask, layout.masked,
         layout.key_start
    FROM (SELECT n.name, @schema@._builtin_type(types ->> n.name), n.name = ANY (sql.names), n.place
          FROM unnest(own_names) WITH ORDINALITY n (name, place)) c (name, type, shown, place);
    -- The trigger's searches rely on a comma before each withheld or jsonb column.
    layout.plain := layout.plain AND own_names[1] = ANY (sql.names) AND types ->> own_names[1] <> 'jsonb';
    layout.plain := layout.plain AND NOT @schema@._has_unmapped();
    layout.has_json := layout.has_json AND layout.plain;
    layout.batched := NOT EXISTS (
        SELECT FROM @schema@._table_ancestors(member) above
        LEFT JOIN pg_trigger g ON g.tgrelid = above AND g.tgname = '@schema@_statement'
        WHERE (g.tgenabled = 'A' AND g.tgfoid = '@schema@._capture_statement'::regproc AND g.xmax = 0) IS NOT TRUE);
    RETURN layout;
END
$$;
