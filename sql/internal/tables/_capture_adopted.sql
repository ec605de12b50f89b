-- The row trigger of an adopted table. The application knows nothing of the input rules, so
-- whatever breaks them is made to fit; only a forgery is refused. Values go through concat, for the reason given in cell.
CREATE OR REPLACE FUNCTION @schema@._capture_adopted() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp @exact_text@ @plan_by_index@ AS $$
DECLARE
    given_id text COLLATE "C";
    own_type text COLLATE "C";
    own_id text COLLATE "C";
    own_event text COLLATE "C";
    base regtype;
    printed text;
    own_uuid uuid;
    body bytea;
    content_type text;
    same boolean;
BEGIN
    IF current_setting('session_replication_role') = 'replica' AND @schema@._arrives_with_events() THEN
        RETURN NULL;
    END IF;
    -- Dynamic, since a session's cached plan would fail every insert after a column has changed its type.
    EXECUTE 'SELECT concat(($1).id), concat(($1).aggregatetype), concat(($1).aggregateid), concat(($1).type),
                    pg_typeof(coalesce(($1).payload, NULL)),
                    CASE WHEN num_nulls(($1).payload) = 0 THEN concat(($1).payload) END'
    INTO given_id, own_type, own_id, own_event, base, printed USING NEW;
    own_uuid := CASE WHEN given_id ~* '^[0-9a-f]{8}(-?[0-9a-f]{4}){4}[0-9a-f]{8}$' THEN given_id::uuid END;
    body := CASE WHEN base = 'bytea'::regtype THEN printed::bytea ELSE convert_to(printed, 'UTF8') END;
    own_type := @schema@._fit_name(own_type);
    own_id := @schema@._fit_name(own_id);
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
        PERFORM @schema@._store_event(own_type, own_id, own_event, body, content_type, NULL, NULL,
                                      CASE WHEN same IS NULL THEN own_uuid END);
    END IF;
    RETURN NULL;
END
$$;
