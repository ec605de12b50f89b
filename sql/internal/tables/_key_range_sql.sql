-- SQL that picks rows of a table, known as r, by primary key. A key is an array of its columns' text forms.
-- From `low` up to `high`, which belongs to the range if it is `closed`. NULL is no bound.
-- Columns on which both bounds agree become equalities: an index scan ends early only on those.
CREATE OR REPLACE FUNCTION @schema@._key_range_sql(rel regclass, low text[], high text[], closed boolean) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    tests text[] := '{true}';
    names text[];
    schemas text[];
    lows text[];
    highs text[];
    key record;
    bound record;
    test text;
BEGIN
    FOR key IN SELECT c.*, format('r.%I::%s', c.name, c.type) AS value FROM @schema@._key_columns(rel) c LOOP
        IF names IS NULL AND low[key.place] = high[key.place] THEN
            tests := tests || format('%s OPERATOR(%s.=) %L::%s', key.value, key.operators, low[key.place], key.type);
        ELSE
            names := names || key.value;
            schemas := schemas || key.operators;
            lows := lows || format('%L::%s', low[key.place], key.type);
            highs := highs || format('%L::%s', high[key.place], key.type);
        END IF;
    END LOOP;
    IF names IS NULL AND NOT closed THEN
        RETURN 'false';
    END IF;
    FOR bound IN
        SELECT '>' AS beyond, '>=' AS last, lows AS parts WHERE low IS NOT NULL AND names IS NOT NULL
        UNION ALL
        SELECT '<', CASE WHEN closed THEN '<=' ELSE '<' END, highs WHERE high IS NOT NULL AND names IS NOT NULL
    LOOP
        IF schemas[1] = ALL (schemas) THEN
            test := format('(%s) OPERATOR(%s.%s) (%s)', array_to_string(names, ', '), schemas[1], bound.last,
                           array_to_string(bound.parts, ', '));
        ELSE
            FOR i IN REVERSE cardinality(names) .. 1 LOOP
                test := format(CASE WHEN i = cardinality(names) THEN '%1$s OPERATOR(%2$s.%5$s) %3$s'
                                    ELSE '%1$s OPERATOR(%2$s.%4$s=) %3$s AND (%1$s OPERATOR(%2$s.%4$s) %3$s OR %6$s)' END,
                               names[i], schemas[i], bound.parts[i], bound.beyond, bound.last, test);
            END LOOP;
        END IF;
        tests := tests || test;
    END LOOP;
    RETURN array_to_string(tests, ' AND ');
END
$$;
