-- The UTF-8 bytes of a name in a ce- header, with percent-encoding undone. A % without two
-- hexadecimal digits stays as it is. Raises if the header is missing or holds no valid name.
CREATE OR REPLACE FUNCTION @schema@._decode_header(name text, value text) RETURNS bytea
LANGUAGE plpgsql STABLE AS $$
DECLARE
    decoded bytea := convert_to(value, 'UTF8');
BEGIN
    IF strpos(value COLLATE "C", '%') > 0 AND octet_length(value) <= 765 THEN
        decoded := (SELECT string_agg(coalesce(decode(m.part[1], 'hex'), convert_to(m.part[2], 'UTF8')), ''
                                      ORDER BY m.n)
                    FROM regexp_matches(value COLLATE "C", '%([0-9A-Fa-f]{2})|([^%]+|%)', 'g')
                         WITH ORDINALITY m (part, n));
        -- Raises for bytes that are not UTF-8.
        PERFORM length(decoded, 'UTF8');
    END IF;
    IF (octet_length(decoded) BETWEEN 1 AND 255) IS NOT TRUE THEN
        PERFORM @schema@._reject('headers', format('must have a %s of 1 to 255 bytes, as outboxd''s messages do', name));
    END IF;
    RETURN decoded;
END
$$;
