-- Turns each later insert into an application's own outbox table into an event.
-- It runs with the caller's rights, who must own the table and have the writer level too.
-- `columns` says which of its columns hold event_id, aggregate_type, aggregate_id, event_type, payload and headers,
-- where their names do not. Without it, an earlier mapping stands.
CREATE OR REPLACE FUNCTION @schema@.adopt("table" regclass, columns jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    member regclass;
BEGIN
    PERFORM @schema@._enlist_locked("table", true, NULL, NULL);
    EXECUTE format('CREATE OR REPLACE TRIGGER @schema@_adopt AFTER INSERT ON %s '
                   'FOR EACH ROW EXECUTE FUNCTION @schema@._capture_adopted(%s)', "table",
                   (SELECT string_agg(quote_literal(name), ', ') FROM unnest(@schema@._adopted_columns("table", columns)) name));
    FOR member IN SELECT @schema@._table_tree("table") LOOP
        EXECUTE format('ALTER TABLE ONLY %s ENABLE ALWAYS TRIGGER @schema@_adopt', member);
    END LOOP;
END
$$;

CREATE OR REPLACE FUNCTION @schema@.adopt("table" regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM @schema@.adopt("table", NULL);
END
$$;
