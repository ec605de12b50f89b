-- A large payload, without its `before` if that takes it over max_event_bytes.
CREATE OR REPLACE FUNCTION @schema@._fitting_payload(payload text, key text, before text, after text, extra text)
RETURNS text LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF before IS NULL OR octet_length(convert_to(payload, 'UTF8')) <= @schema@._get_setting('max_event_bytes')::integer THEN
        RETURN payload;
    END IF;
    RETURN @schema@._change_payload(key, NULL, after, @schema@._before_digest(before) || extra);
END
$$;
