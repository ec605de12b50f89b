-- Checks a value of one of _setting_list's kinds, and returns it as it is stored.
CREATE OR REPLACE FUNCTION @schema@._check_setting(name text, kind text, value text) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    given text COLLATE "C" := btrim(value, E' \t\r\n');
    word text COLLATE "C" := lower(given);
    expected text;
BEGIN
    CASE kind
    WHEN 'name' THEN
        PERFORM @schema@._check_name(name, given);
        RETURN given;
    WHEN 'stream' THEN
        IF given ~ '^[!-~]{1,200}$' AND given !~ '[.*>/\\"]' THEN
            RETURN given;
        END IF;
        expected := '1 to 200 printable ASCII characters without space or any of . * > / \ "';
    WHEN 'subject' THEN
        -- A literal first part keeps users' text away from $JS, _INBOX and other streams' subjects.
        IF octet_length(given) <= 255 AND given !~ '^_INBOX' AND given !~ '(\{[a-z_]+\}).*\1'
           AND given !~ '(\{header[.].*){5}'
           AND given ~ ('^[A-Za-z0-9_-]+([.](([A-Za-z0-9_-]|\{(aggregate_type|aggregate_id|event_type)\})+'
                        '|\{header[.][A-Za-z0-9_-]+\}))*$') THEN
            -- A name that emit refuses would give the same subject for every event.
            PERFORM @schema@._reject(name, format('cannot use {header.%s}, which no event has', used))
            FROM @schema@._template_headers(given) used WHERE @schema@._header_problem(used COLLATE "C", '') IS NOT NULL;
            RETURN given;
        END IF;
        expected := 'at most 255 bytes of dot-separated parts made of A-Z a-z 0-9 _ - and, after the first part and '
                    'once each, {aggregate_type}, {aggregate_id} and {event_type}; up to four parts may be {header.NAME}';
    WHEN 'boolean' THEN
        IF word IN ('true', 'on', 'yes', '1', 'false', 'off', 'no', '0') THEN
            RETURN word::boolean::text;
        END IF;
        expected := 'true or false';
    WHEN 'replicas' THEN
        IF word ~ '^(auto|[1-5])$' THEN
            RETURN word;
        END IF;
        expected := 'auto, or 1 to 5';
    WHEN 'bytes' THEN
        IF (CASE WHEN given ~ '^[0-9]{1,9}$' THEN given::integer BETWEEN 1024 AND 67108864 END) THEN
            RETURN given::integer::text;
        END IF;
        expected := 'a number of bytes from 1024 to 67108864';
    WHEN 'size' THEN
        IF word = 'unlimited' OR @schema@._size_bytes(given) BETWEEN 1024 AND 2 ^ 53 THEN
            RETURN word;
        END IF;
        expected := 'unlimited, or a size such as 1048576, 500MB or 10GiB, of at least 1024 bytes';
    WHEN 'on_loss' THEN
        IF word IN ('halt', 'continue') THEN
            RETURN word;
        END IF;
        expected := 'halt or continue';
    WHEN 'duration or forever' THEN
        IF word = 'forever' OR @schema@._duration(given) <= interval '36500 days' THEN
            RETURN word;
        END IF;
        expected := 'forever, or a duration such as 250ms, 5s, 10m, 12h or 7d, of at most 36500d';
    WHEN 'consumers' THEN
        given := regexp_replace(given, ' *, *', ',', 'g');
        IF word IN ('', 'none') THEN
            RETURN 'none';
        ELSIF given ~ '^([*]|[^ .*>,]+(,[^ .*>,]+){0,63})$' AND given !~ '[^ -~]' AND length(given) <= 4096 THEN
            RETURN given;
        END IF;
        expected := '*, none, or up to 64 consumer names with commas between them';
    END CASE;
    PERFORM @schema@._reject(name, format('must be %s, not %s', expected, coalesce(to_json(left(value, 80)), 'null')));
END
$$;
