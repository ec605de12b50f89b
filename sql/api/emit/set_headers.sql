-- Sets default headers for the rest of this transaction, in place of earlier ones. An event's own headers win.
CREATE OR REPLACE FUNCTION @schema@.set_headers(headers jsonb) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM set_config('@schema@.headers', coalesce(@schema@._clean_headers(headers)::text, ''), true);
END
$$;

-- For drivers that type every string as varchar, as JDBC does.
CREATE OR REPLACE FUNCTION @schema@.set_headers(headers text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM @schema@.set_headers(headers::pg_catalog.jsonb);
END
$$;
