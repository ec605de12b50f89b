-- One key value as text, the same for all values that its index takes as equal.
CREATE OR REPLACE FUNCTION @schema@._key_part(value anyelement) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    base regtype := pg_typeof(coalesce(value, NULL));
    printed text COLLATE "C" := concat(value);
BEGIN
    IF base = 'numeric'::regtype THEN
        RETURN trim_scale(printed::numeric)::text;
    ELSIF base = ANY ('{float4, float8}'::regtype[]) AND printed = '-0' THEN
        RETURN '0';
    ELSIF base = 'interval'::regtype THEN
        RETURN justify_interval(printed::interval)::text;
    ELSIF base = 'bpchar'::regtype THEN
        RETURN rtrim(printed);
    ELSIF base::oid >= 16384 AND base::text LIKE '%.citext' THEN
        RETURN lower(printed COLLATE "default");
    END IF;
    RETURN printed;
END
$$;
