-- Those of an event's headers that its subject is made of, or NULL.
CREATE OR REPLACE FUNCTION @schema@._subject_headers(aggregate_type text, headers jsonb) RETURNS jsonb
LANGUAGE plpgsql STABLE STRICT AS $$
BEGIN
    RETURN (SELECT jsonb_object_agg(name, headers -> name)
            FROM @schema@._template_headers(@schema@._template_of(aggregate_type)) name WHERE headers -> name IS NOT NULL);
END
$$;
