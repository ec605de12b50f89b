-- The text itself if it follows the input rules for a name, else its hash.
CREATE OR REPLACE FUNCTION @schema@._fit_name(value text) RETURNS text
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    bytes bytea := convert_to(coalesce(value, ''), 'UTF8');
BEGIN
    IF octet_length(bytes) BETWEEN 1 AND 255 AND NOT starts_with(value COLLATE "C", 'sha256:')
       AND NOT @schema@._has_control(value) THEN
        RETURN value;
    END IF;
    RETURN 'sha256:' || encode(sha256(bytes), 'hex');
END
$$;
