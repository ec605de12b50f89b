-- Whether _cell gives what to_json gives for every array of the type whose bounds start at 1.
CREATE OR REPLACE FUNCTION @schema@._is_plain_array(type oid) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT type::regtype = ANY ('{_bool, _int2, _int4, _int8, _float4, _float8, _numeric, _text, _varchar, _uuid,
                                  _timestamp, _timestamptz}'::regtype[])
$$;
