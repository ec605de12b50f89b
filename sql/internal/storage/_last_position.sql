-- The last position drawn: the whole of an idle publisher's poll.
CREATE OR REPLACE FUNCTION @schema@._last_position() RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT CASE WHEN is_called THEN last_value ELSE 0 END FROM @schema@.position);
END
$$;
