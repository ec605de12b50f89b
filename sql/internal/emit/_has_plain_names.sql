-- True if an event's names are short printable ASCII, and so need no _check_names. Written to be inlined.
CREATE OR REPLACE FUNCTION @schema@._has_plain_names(aggregate_type text, aggregate_id text, event_type text)
RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT (octet_length(aggregate_type || aggregate_id || event_type) < 256
            AND concat_ws(chr(9), aggregate_type, aggregate_id, event_type) COLLATE "C"
                ~ ('^[ -~]+' || chr(9) || '[ -~]+' || chr(9) || '[ -,/-~-]+([.][ -,/-~-]+)*$')) IS TRUE
$$;
