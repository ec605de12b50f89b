-- The payload's member that stands for a `before` which would not fit, with its comma.
CREATE OR REPLACE FUNCTION @schema@._before_digest(image text) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT ',"before_sha256":"' || encode(sha256(convert_to(image, 'UTF8')), 'hex') || '"'
$$;
