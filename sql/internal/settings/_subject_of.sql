-- The subject to which an event goes now, as message_add_subject in service/format/subject.c writes it.
CREATE OR REPLACE FUNCTION @schema@._subject_of(e @schema@.event) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    subject text COLLATE "C" := @schema@._template_of(e.aggregate_type);
    name text;
    value text;
    part text;
BEGIN
    IF strpos(subject, '{header.') > 0 THEN
        FOR name IN SELECT @schema@._template_headers(subject) LOOP
            value := coalesce(nullif(coalesce(e.headers, e.subject_headers) ->> name, ''), '_');
            part := @schema@._subject_part(value, false);
            subject := replace(subject, '{header.' || name || '}', CASE
                WHEN length(part) <= 255 THEN part ELSE 'sha256-' || encode(sha256(convert_to(value, 'UTF8')), 'hex') END);
        END LOOP;
    END IF;
    RETURN replace(replace(replace(subject, '{aggregate_type}', @schema@._subject_part(e.aggregate_type, false)),
                           '{aggregate_id}', @schema@._subject_part(e.aggregate_id, false)),
                   '{event_type}', @schema@._subject_part(e.event_type, true));
END
$$;
