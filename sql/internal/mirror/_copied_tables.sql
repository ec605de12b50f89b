-- Describes the tables that these names mean, or all if there are none: each once, in the order of aggregate types.
-- Captured tables count only `with_captured`, since their rows and columns are in another database.
CREATE OR REPLACE FUNCTION @schema@._copied_tables(names text[], with_captured boolean) RETURNS jsonb
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    name text;
    described jsonb;
    tables jsonb[] := '{}';
BEGIN
    IF cardinality(names) = 0 THEN
        names := ARRAY(SELECT t.aggregate_type FROM @schema@.tracked t JOIN pg_class c ON c.oid = t.rel WHERE NOT t.adopted
                       UNION SELECT t.aggregate_type FROM @schema@.captured t WHERE with_captured);
    END IF;
    IF cardinality(names) = 0 THEN
        PERFORM @schema@._reject('no table is tracked.', CASE WHEN EXISTS (SELECT FROM @schema@.captured)
            THEN 'For the captured ones, give --source-url' ELSE 'Start with: SELECT @schema@.track(''TABLE'')' END);
    END IF;
    FOREACH name IN ARRAY names LOOP
        described := CASE WHEN NOT EXISTS (SELECT FROM @schema@.tracked t WHERE t.aggregate_type = name)
                          THEN @schema@._find_captured(name)::jsonb || '{"captured": true}' END;
        FOR attempt IN 1 .. CASE WHEN described IS NULL OR NOT with_captured THEN 100 ELSE 0 END LOOP
            BEGIN
                described := @schema@._find_tracked(name);
                EXIT;
            EXCEPTION WHEN invalid_parameter_value THEN
                IF described IS NULL THEN
                    RAISE;
                END IF;
                PERFORM @schema@._reject(quote_literal(name), 'is a captured table: give its database as --source-url');
            -- It takes no lock, so a column that is added just then has a name and no type. The next snapshot has both.
            WHEN invalid_text_representation THEN
                IF attempt = 100 THEN
                    RAISE;
                END IF;
            END;
        END LOOP;
        tables := tables || described;
    END LOOP;
    RETURN (SELECT jsonb_agg(t.one ORDER BY t.type)
            FROM (SELECT DISTINCT ON (1) (one ->> 'aggregate_type') COLLATE "C" AS type, one FROM unnest(tables) one) t);
END
$$;
