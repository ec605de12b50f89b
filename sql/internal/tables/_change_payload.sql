-- A change's payload. Joined as text, because parsing it could fail on what a json column may hold.
CREATE OR REPLACE FUNCTION @schema@._change_payload(key text, before text, after text, json_nulls text) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT concat('{"key":', key, ',"before":', coalesce(before, 'null'), ',"after":', coalesce(after, 'null'),
                  json_nulls, '}')
$$;
