-- Checks track's `columns` or `exclude`, and returns it in the form that _chosen_columns reads.
CREATE OR REPLACE FUNCTION @schema@._make_choice(rel regclass, columns text[], exclude text[]) RETURNS jsonb
LANGUAGE plpgsql STABLE AS $$
DECLARE
    argument text := CASE WHEN columns IS NULL THEN 'exclude' ELSE 'columns' END;
    whole record := @schema@._chosen_columns(rel, NULL);
    named jsonb := '{}';
    given text;
    match pg_attribute;
BEGIN
    IF columns IS NOT NULL AND exclude IS NOT NULL THEN
        PERFORM @schema@._reject('columns and exclude', 'cannot both be given');
    ELSIF exclude = '{}' THEN
        RETURN NULL;
    END IF;
    FOREACH given IN ARRAY coalesce(columns, exclude) LOOP
        SELECT * INTO match FROM pg_attribute a
        WHERE a.attrelid = rel AND a.attnum > 0 AND a.attname::text IN (given, lower(given))
        ORDER BY a.attname::text = given DESC LIMIT 1;
        IF NOT FOUND THEN
            PERFORM @schema@._reject(argument, format('names %L, which is no column of %s', given, rel));
        ELSIF exclude IS NOT NULL AND match.attname::text = ANY (whole.keys) THEN
            PERFORM @schema@._reject(argument, format('names %L, which is part of the primary key', given));
        ELSIF columns IS NOT NULL AND match.attgenerated = 'v' THEN
            PERFORM @schema@._reject(argument, format('names %L, which is virtual, so no trigger can read it', given));
        END IF;
        named := named || jsonb_build_object(match.attname, match.attnum);
    END LOOP;
    RETURN jsonb_build_object('only', columns IS NOT NULL, 'named', named, 'rel', rel::oid, 'known', whole.names);
END
$$;
