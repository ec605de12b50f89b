-- Lists the shared settings.
CREATE OR REPLACE FUNCTION @schema@.config()
RETURNS TABLE (name text, value text, default_value text, description text)
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT l.name, @schema@._get_setting(l.name), l.default_value, l.description FROM @schema@._setting_list() l
$$;
