-- The NAME of each {header.NAME} in a subject template. Written to be inlined.
CREATE OR REPLACE FUNCTION @schema@._template_headers(template text) RETURNS SETOF text
LANGUAGE sql IMMUTABLE AS $$
    SELECT found[1] FROM regexp_matches(template COLLATE "C", '[{]header[.]([^}]+)', 'g') found
$$;
