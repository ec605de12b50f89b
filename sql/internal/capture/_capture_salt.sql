-- A random number that is not negative. See capture.salt.
CREATE OR REPLACE FUNCTION @schema@._capture_salt() RETURNS bigint
LANGUAGE sql AS $$
    SELECT hashtextextended(gen_random_uuid()::text, 0) & 9223372036854775807
$$;
