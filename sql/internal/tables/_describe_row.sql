-- Runs a layout's query on a row.
CREATE OR REPLACE FUNCTION @schema@._describe_row(query text, value anyelement) RETURNS @schema@.row_parts
LANGUAGE plpgsql STABLE STRICT @exact_text@ AS $$
DECLARE
    parts @schema@.row_parts;
BEGIN
    EXECUTE query INTO parts USING value;
    RETURN parts;
END
$$;
