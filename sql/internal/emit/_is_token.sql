-- Whether a header's name, in the collation "C", is an HTTP token. Written to be inlined.
CREATE OR REPLACE FUNCTION @schema@._is_token(name text) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT name ~ '^[A-Za-z0-9!#$%&''*+.^_`|~-]+$'
$$;
