-- The subject to which an event goes now, as message_add_subject in service/format/message.c writes it.
CREATE OR REPLACE FUNCTION @schema@._subject_of(e @schema@.event) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    subject text COLLATE "C" := coalesce(
        (SELECT r.subject FROM @schema@.routing r WHERE r.aggregate_type = e.aggregate_type COLLATE "default"),
        @schema@._get_setting('subject'));
    part text[] COLLATE "C";
BEGIN
    FOREACH part SLICE 1 IN ARRAY ARRAY[['{aggregate_type}', e.aggregate_type, '^[A-Za-z0-9_-]*$'],
                                        ['{aggregate_id}', e.aggregate_id, '^[A-Za-z0-9_-]*$'],
                                        ['{event_type}', e.event_type, '^[A-Za-z0-9_.-]*$']]
    LOOP
        CONTINUE WHEN strpos(subject, part[1]) = 0;
        IF part[2] !~ part[3] THEN
            part[2] := (
                SELECT string_agg(CASE WHEN c ~ part[3] THEN c ELSE regexp_replace(
                           upper(encode(convert_to(c, 'UTF8'), 'hex')), '..', E'%\\&', 'g') END, '' ORDER BY n)
                FROM unnest(string_to_array(part[2], NULL)) WITH ORDINALITY characters (c, n));
        END IF;
        subject := replace(subject, part[1], part[2]);
    END LOOP;
    RETURN subject;
END
$$;
