-- An event's headers together with those of set_headers, checked and cleaned. One of its own replaces a default of
-- that name in any letter case, and a null removes it. Anyone can write the setting, so the defaults are checked again.
CREATE OR REPLACE FUNCTION @schema@._with_default_headers(headers jsonb) RETURNS jsonb
LANGUAGE plpgsql AS $$
DECLARE
    defaults jsonb := nullif(current_setting('@schema@.headers', true), '');
BEGIN
    IF defaults IS NOT NULL THEN
        IF jsonb_typeof(headers) = 'object' THEN
            headers := headers || (defaults - ARRAY(
                SELECT d FROM jsonb_object_keys(defaults) d
                WHERE lower(d COLLATE "C") IN (SELECT lower(own COLLATE "C") FROM jsonb_object_keys(headers) own)));
        ELSE
            headers := coalesce(nullif(headers, 'null'), defaults);
        END IF;
    END IF;
    RETURN CASE WHEN headers IS NOT NULL THEN @schema@._clean_headers(headers) END;
END
$$;
