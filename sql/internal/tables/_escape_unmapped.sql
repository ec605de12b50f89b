-- JSON in which each byte of _has_unmapped is the escape of the control character that has its number.
CREATE OR REPLACE FUNCTION @schema@._escape_unmapped(document text) RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF NOT @schema@._has_unmapped() OR document COLLATE "C" !~ E'[\\x80-\\x9f]' THEN
        RETURN document;
    END IF;
    FOR code IN 128 .. 159 LOOP
        CONTINUE WHEN strpos(document COLLATE "C", chr(code)) = 0;
        BEGIN
            PERFORM convert_to(chr(code), 'UTF8');
        EXCEPTION WHEN untranslatable_character THEN
            document := replace(document COLLATE "C", chr(code), E'\\u00' || to_hex(code));
        END;
    END LOOP;
    RETURN document;
END
$$;
