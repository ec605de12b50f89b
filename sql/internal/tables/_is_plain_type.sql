-- Whether cell gives what to_json gives for every value of the type, and never a JSON null.
CREATE OR REPLACE FUNCTION @schema@._is_plain_type(type oid) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT type::regtype = ANY ('{bool, int2, int4, int8, float4, float8, numeric, text, varchar, bpchar, bytea,
                                  uuid, inet, date, time, timestamp, timestamptz, interval}'::regtype[])
$$;
