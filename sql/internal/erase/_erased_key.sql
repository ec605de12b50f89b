-- What erase leaves of a scoped idempotency key: enough to know a repeated emit. Written to be inlined.
CREATE OR REPLACE FUNCTION @schema@._erased_key(scoped_key text) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT 'erased:' || encode(sha256(convert_to(scoped_key, 'UTF8')), 'hex')
$$;
