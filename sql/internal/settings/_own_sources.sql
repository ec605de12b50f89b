-- _sources, for doctor.
CREATE OR REPLACE FUNCTION @schema@._own_sources() RETURNS json
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT to_json(@schema@._sources())
$$;
