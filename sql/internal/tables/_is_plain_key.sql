-- Whether _key_part gives what stands in the value's JSON form.
CREATE OR REPLACE FUNCTION @schema@._is_plain_key(type oid) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT type::regtype = ANY ('{int2, int4, int8, text, varchar, uuid, date}'::regtype[])
$$;
