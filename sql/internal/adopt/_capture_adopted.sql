-- The row trigger of an adopted table. The application knows nothing of the input rules, so
-- whatever breaks them is made to fit; only a forgery or a large object is refused.
-- Values go through concat, for the reason given in _cell.
CREATE OR REPLACE FUNCTION @schema@._capture_adopted() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp @exact_text@ @plan_by_index@ AS $$
DECLARE
    -- See _adopted_columns. The triggers of schema 1 have no arguments.
    names text[] := CASE WHEN TG_NARGS = 0 THEN '{id, aggregatetype, aggregateid, type, payload}' ELSE TG_ARGV[1:] END;
    name text;
    cells text[];
    given_id text COLLATE "C";
    own_type text COLLATE "C";
    own_id text COLLATE "C";
    own_event text COLLATE "C";
    base regtype;
    printed text COLLATE "C";
    own_uuid uuid;
    body bytea;
    content_type text;
    same boolean;
BEGIN
    IF current_setting('session_replication_role') = 'replica' AND @schema@._arrives_with_events() THEN
        RETURN NULL;
    END IF;
    -- Dynamic, since a session's cached plan would fail every insert after a column has changed its type.
    -- has_column_privilege raises for a column that is not there, whose name would otherwise be taken for a function's.
    FOREACH name IN ARRAY names LOOP
        cells := cells || CASE WHEN name = '' THEN 'NULL'
                               WHEN has_column_privilege(TG_RELID, name, 'SELECT') IS NOT NULL
                               THEN format('CASE WHEN num_nulls(($1).%1$I) = 0 THEN concat(($1).%1$I) END', name) END;
    END LOOP;
    EXECUTE format('SELECT ARRAY[%s], pg_typeof(coalesce(($1).%I, NULL))', array_to_string(cells, ', '), names[5])
    INTO cells, base USING NEW;
    given_id := cells[1];
    printed := cells[5];
    own_uuid := CASE WHEN given_id ~* E'^(\\\\x){0,1}[0-9a-f]{8}(-{0,1}[0-9a-f]{4}){4}[0-9a-f]{8}$'
                     THEN replace(given_id, E'\\x', '')::uuid END;
    -- Hibernate's @Lob writes a large object, and puts its number even into a text column.
    IF base = 'oid'::regtype OR printed ~ '^[1-9][0-9]{4,8}$|^[1-3][0-9]{9}$' AND base <> ALL ('{json, jsonb}'::regtype[]) THEN
        IF base = 'oid'::regtype OR EXISTS (SELECT FROM pg_largeobject_metadata l WHERE l.oid = printed::oid AND age(l.xmin) <= 0) THEN
            RAISE EXCEPTION 'outbox: column % of % holds the number of a large object and not the content', names[5], TG_RELID::regclass
                USING ERRCODE = 'invalid_parameter_value', HINT = 'Write the content itself: in Hibernate, without @Lob.';
        END IF;
    END IF;
    body := CASE WHEN base = 'bytea'::regtype THEN printed::bytea ELSE convert_to(printed, 'UTF8') END;
    own_type := @schema@._fit_name(cells[2]);
    own_id := @schema@._fit_name(cells[3]);
    own_event := coalesce(cells[4], '');
    own_event := CASE WHEN strpos('.' || own_event || '.', '..') = 0 THEN @schema@._fit_name(own_event)
                      ELSE 'sha256:' || encode(sha256(convert_to(own_event, 'UTF8')), 'hex') END;
    PERFORM @schema@._refuse_forgery(own_type, own_event);
    IF base = 'bytea'::regtype THEN
        content_type := 'application/octet-stream';
    ELSIF base <> ALL ('{json, jsonb}'::regtype[]) THEN
        -- The block writes nothing, so it takes no transaction id of its own.
        BEGIN
            PERFORM printed::json;
        EXCEPTION WHEN data_exception OR statement_too_complex THEN
            content_type := 'text/plain;charset=utf-8';
        END;
    END IF;

    -- An application that deletes its rows can insert an id again: a repeat, or a new event.
    SELECT (e.aggregate_type, e.aggregate_id, e.event_type, e.payload)
           IS NOT DISTINCT FROM (own_type, own_id, own_event, body)
    INTO same FROM @schema@._event_by_id(own_uuid) e WHERE e.id IS NOT NULL;
    IF same IS NOT TRUE THEN
        own_uuid := CASE WHEN same IS NULL THEN own_uuid END;
        own_uuid := @schema@._store_event(
            own_type, own_id, own_event, body, content_type,
            CASE WHEN cardinality(names) > 5 OR own_uuid IS NULL
                 THEN @schema@._fit_headers(names[6:], cells[6:], CASE WHEN own_uuid IS NULL THEN given_id END) END,
            NULL, own_uuid);
    END IF;
    RETURN NULL;
END
$$;
