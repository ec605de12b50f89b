-- The UTF-8 bytes in the names and values of cleaned headers.
CREATE OR REPLACE FUNCTION @schema@._header_bytes(headers jsonb) RETURNS integer
LANGUAGE plpgsql IMMUTABLE STRICT AS $$
BEGIN
    RETURN (SELECT sum(octet_length(key) + octet_length(convert_to(value, 'UTF8'))) FROM jsonb_each_text(headers));
END
$$;
