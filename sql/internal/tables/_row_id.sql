-- The aggregate id of a row, from its key_parts.
CREATE OR REPLACE FUNCTION @schema@._row_id(parts text[]) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    id text COLLATE "C" := CASE WHEN cardinality(parts) = 1 THEN parts[1] ELSE to_json(parts)::text END;
BEGIN
    -- Short printable ASCII passes on one test.
    IF octet_length(id) BETWEEN 1 AND 255 AND id !~ '[^ -~]|^sha256:' THEN
        RETURN id;
    ELSIF @schema@._escape_unmapped(id) <> id THEN
        RETURN 'sha256:' || encode(sha256(convert_to(id, getdatabaseencoding())), 'hex');
    END IF;
    RETURN @schema@._fit_name(id);
END
$$;
