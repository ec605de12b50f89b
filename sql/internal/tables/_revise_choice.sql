-- A present choice after track's `columns` or `exclude`, or expose's `exposed`. Only `columns`, `exposed` and an empty
-- `exclude` publish what was withheld.
CREATE OR REPLACE FUNCTION @schema@._revise_choice(rel regclass, choice jsonb, columns text[], exclude text[],
                                                   exposed text[]) RETURNS jsonb
LANGUAGE plpgsql AS $$
DECLARE
    argument text := CASE WHEN exclude IS NULL THEN 'columns' ELSE 'exclude' END;
    key integer[] := @schema@._key_numbers(rel);
    named integer[] := '{}';
    given text;
    match pg_attribute;
BEGIN
    IF columns IS NOT NULL AND exclude IS NOT NULL THEN
        PERFORM @schema@._reject('columns and exclude', 'cannot both be given');
    END IF;
    FOREACH given IN ARRAY coalesce(columns, exclude, exposed, '{}') LOOP
        SELECT * INTO match FROM pg_attribute a
        WHERE a.attrelid = rel AND a.attnum > 0 AND a.attname::text IN (given, lower(given))
        ORDER BY a.attname::text = given DESC LIMIT 1;
        IF NOT FOUND THEN
            PERFORM @schema@._reject(argument, format('names %L, which is no column of %s', given, rel));
        ELSIF exclude IS NOT NULL AND match.attnum = ANY (key) THEN
            PERFORM @schema@._reject(argument, format('names %L, which is part of the primary key', given));
        ELSIF exclude IS NULL AND match.attgenerated = 'v' THEN
            PERFORM @schema@._reject(argument, format('names %L, which is virtual, so no trigger can read it', given));
        END IF;
        named := named || match.attnum::integer;
    END LOOP;
    RETURN choice || jsonb_build_object(
        -- A time, so that it also exceeds the revisions of a record that was emptied or restored.
        'revision', greatest((choice -> 'revision')::bigint + 1, (extract(epoch FROM clock_timestamp()) * 1000000)::bigint),
        'later', CASE WHEN exclude = '{}' THEN 'published'
                      WHEN columns IS NOT NULL THEN 'withheld'
                      WHEN exclude IS NOT NULL AND choice ->> 'later' = 'published' THEN 'undecided'
                      ELSE choice ->> 'later' END,
        'columns', (SELECT jsonb_agg(ROW(c.number, c.name, c.type, CASE
                        WHEN exclude = '{}' THEN true
                        WHEN c.number = ANY (named) THEN exclude IS NULL
                        WHEN columns IS NOT NULL THEN c.number = ANY (key) AND c.published
                        ELSE c.published END)::@schema@.table_column ORDER BY c.number)
                    FROM @schema@._choice_columns(choice) c));
END
$$;
