-- Checks a caller's headers, and returns them with every value as text. Nulls are dropped, and so
-- are blank values, after which nats.c's readers would lose the next header.
-- NULL when none is left. Errors name the header and never show its value, which may be a secret.
CREATE OR REPLACE FUNCTION @schema@._clean_headers(headers jsonb) RETURNS jsonb
LANGUAGE plpgsql AS $$
DECLARE
    printed text COLLATE "C" := headers::text;
    entry record;
    label text;
    problem text;
    cleaned jsonb := '{}';
    entries integer := 0;
    bytes bigint := 0;
BEGIN
    -- A few lower-case names with ASCII strings, such as a trace context, pass on one test.
    IF octet_length(printed) < 512 AND printed !~ '[Nn]ats-|"ce-|"content-type"'
       AND printed ~ '^[{]("[a-z0-9_-]+": "[]!#-[^-~][] !#-[^-~]*"(, |[}]$))+$' THEN
        RETURN headers;
    ELSIF jsonb_typeof(headers) = 'null' THEN
        RETURN NULL;
    ELSIF jsonb_typeof(headers) <> 'object' THEN
        PERFORM @schema@._reject('headers', format('must be a JSON object, not a JSON %s', jsonb_typeof(headers)));
    END IF;
    FOR entry IN
        SELECT h.key COLLATE "C" AS name, jsonb_typeof(h.value) AS kind, (h.value #>> '{}') COLLATE "C" AS value
        FROM jsonb_each(headers) h WHERE jsonb_typeof(h.value) <> 'null'
    LOOP
        label := to_json(left(entry.name, 64));
        entries := entries + 1;
        bytes := bytes + octet_length(entry.name) + octet_length(convert_to(entry.value, 'UTF8'));
        IF entries > 64 THEN
            PERFORM @schema@._reject('headers', 'must have at most 64 entries');
        ELSIF bytes > 8192 THEN
            PERFORM @schema@._reject('headers', 'must be at most 8 KiB (8192 bytes) of names and values');
        ELSIF entry.kind IN ('object', 'array') THEN
            PERFORM @schema@._reject('headers', format('must be flat, but %s is an %s', label, entry.kind));
        ELSIF NOT @schema@._is_token(entry.name) THEN
            PERFORM @schema@._reject('headers', format('names must be HTTP tokens, and %s is not', label));
        ELSIF @schema@._has_control(entry.value) THEN
            PERFORM @schema@._reject('headers', format('must not contain control characters, as %s does', label));
        END IF;
        problem := @schema@._header_problem(entry.name, entry.value);
        IF problem IS NOT NULL THEN
            PERFORM @schema@._reject('headers', format(problem, label));
        END IF;
        IF btrim(entry.value) <> '' THEN
            cleaned := cleaned || jsonb_build_object(entry.name, entry.value);
        END IF;
    END LOOP;
    RETURN nullif(cleaned, '{}');
END
$$;
