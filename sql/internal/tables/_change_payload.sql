-- A change's payload. `extra` holds further members, each with its comma.
-- Joined as text, because parsing it could fail on what a json column may hold. Written to be inlined.
CREATE OR REPLACE FUNCTION @schema@._change_payload(key text, before text, after text, extra text) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT '{"key":' || key || ',"before":' || coalesce(before, 'null') || ',"after":' || coalesce(after, 'null')
           || coalesce(extra, '') || '}'
$$;
