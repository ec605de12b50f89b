-- Raises unless the value is 1 to 255 bytes of UTF-8 without control characters.
CREATE OR REPLACE FUNCTION @schema@._check_name(argument text, value text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    bytes integer := octet_length(convert_to(value, 'UTF8'));
BEGIN
    IF value IS NULL THEN
        PERFORM @schema@._reject(argument, 'must not be NULL');
    ELSIF bytes NOT BETWEEN 1 AND 255 THEN
        PERFORM @schema@._reject(argument, format('must be 1 to 255 bytes long, not %s', bytes));
    ELSIF @schema@._has_control(value) THEN
        PERFORM @schema@._reject(argument, 'must not contain control characters');
    END IF;
END
$$;
