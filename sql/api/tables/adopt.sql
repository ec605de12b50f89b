-- Turns each later insert into a table of Debezium's outbox layout into an event that keeps its id.
-- It runs with the caller's rights, who must own the table and have the writer level too.
CREATE OR REPLACE FUNCTION @schema@.adopt("table" regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    problem text;
    member regclass;
BEGIN
    PERFORM @schema@._enlist_locked("table", true, NULL, NULL);
    SELECT string_agg(CASE WHEN a.attname IS NULL THEN 'it has no column ' || wanted
                           ELSE 'its id is neither uuid nor text' END, ', ') INTO problem
    FROM unnest('{id, aggregatetype, aggregateid, type, payload}'::name[]) wanted
    LEFT JOIN pg_attribute a ON a.attrelid = "table" AND a.attname = wanted
    LEFT JOIN pg_type t ON t.oid = a.atttypid
    WHERE a.attname IS NULL
       OR wanted = 'id' AND t.typoutput <> 'uuid_out'::regproc AND t.typcategory <> 'S';
    IF problem IS NOT NULL THEN
        RAISE EXCEPTION 'outbox: table % does not have Debezium''s outbox layout: %', "table", problem
            USING ERRCODE = 'invalid_parameter_value';
    END IF;
    EXECUTE format('CREATE OR REPLACE TRIGGER @schema@_adopt AFTER INSERT ON %s '
                   'FOR EACH ROW EXECUTE FUNCTION @schema@._capture_adopted()', "table");
    FOR member IN SELECT @schema@._table_tree("table") LOOP
        EXECUTE format('ALTER TABLE ONLY %s ENABLE ALWAYS TRIGGER @schema@_adopt', member);
    END LOOP;
END
$$;
