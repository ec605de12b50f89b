-- A regular expression for the subjects that any of these NATS filters takes. NULL if there is no filter.
CREATE OR REPLACE FUNCTION @schema@._filter_pattern(filters text[]) RETURNS text
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN (
        SELECT '^(?:' || string_agg((
            SELECT string_agg(CASE part WHEN '*' THEN '[^.]+' WHEN '>' THEN '.+'
                              ELSE regexp_replace(part COLLATE "C", '[^A-Za-z0-9]', E'\\\\\\&', 'g') END,
                              '[.]' ORDER BY n)
            FROM unnest(string_to_array(filter, '.')) WITH ORDINALITY parts (part, n)), '|') || ')$'
        FROM unnest(filters) filter);
END
$$;
