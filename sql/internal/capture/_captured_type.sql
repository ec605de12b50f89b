-- The aggregate type of the captured table that a name means, or NULL: with or without its schema and quotes, and in
-- any letter case as long as only one table fits.
CREATE OR REPLACE FUNCTION @schema@._captured_type(name text) RETURNS text
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    matches text[];
BEGIN
    SELECT array_agg(DISTINCT t.aggregate_type) INTO matches
    FROM @schema@.captured t, parse_ident(t.first_name) first, parse_ident(t.described ->> 'name') present,
         unnest(ARRAY[t.aggregate_type, array_to_string(present, '.'), first[2], present[2]]) spelling,
         LATERAL (SELECT CASE WHEN t.aggregate_type = name THEN 0 WHEN spelling = replace(name, '"', '') THEN 1
                              WHEN lower(spelling COLLATE "default") = lower(replace(name, '"', '')) THEN 2
                         END) fit (distance)
    WHERE fit.distance IS NOT NULL GROUP BY fit.distance ORDER BY fit.distance LIMIT 1;
    IF cardinality(matches) > 1 THEN
        PERFORM @schema@._reject(quote_literal(name), 'could mean any of ' || array_to_string(matches, ', '));
    END IF;
    RETURN matches[1];
END
$$;
