-- A value as it stands in a subject: percent-encoded.
CREATE OR REPLACE FUNCTION @schema@._subject_part(value text, keep_dots boolean) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    plain text := CASE WHEN keep_dots THEN '^[A-Za-z0-9_.-]*$' ELSE '^[A-Za-z0-9_-]*$' END;
BEGIN
    IF value COLLATE "C" ~ plain THEN
        RETURN value;
    END IF;
    RETURN (SELECT string_agg(CASE WHEN c COLLATE "C" ~ plain THEN c ELSE regexp_replace(
                       upper(encode(convert_to(c, 'UTF8'), 'hex')), '..', E'%\\&', 'g') END, '' ORDER BY n)
            FROM unnest(string_to_array(value, NULL)) WITH ORDINALITY characters (c, n));
END
$$;
