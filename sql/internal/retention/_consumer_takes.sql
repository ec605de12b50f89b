-- Whether a consumer gets an event, given _filter_pattern of its filters and of its stream's subjects.
-- If the server has renamed the event's subject, that cannot be told, and the answer is yes.
CREATE OR REPLACE FUNCTION @schema@._consumer_takes(event bigint, taken text, stored text) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
DECLARE
    subject text COLLATE "C";
BEGIN
    IF taken IS NULL OR stored IS NULL THEN
        RETURN true;
    END IF;
    subject := (SELECT @schema@._subject_of(e) FROM @schema@.event e WHERE e.id = event);
    RETURN subject ~ taken OR subject !~ stored;
END
$$;
