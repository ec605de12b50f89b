-- Which event a message carries, as a row of outbox.acceptance. `flat` comes from _flatten_headers.
CREATE OR REPLACE FUNCTION @schema@._read_headers(consumer text, flat jsonb) RETURNS @schema@.acceptance
LANGUAGE plpgsql AS $$
DECLARE
    message @schema@.acceptance;
BEGIN
    PERFORM @schema@._check_name('consumer', consumer);
    message.consumer := consumer;
    message.source := @schema@._decode_header('ce-source', flat ->> 'ce-source');
    message.aggregate_type := @schema@._decode_header('ce-aggregatetype', flat ->> 'ce-aggregatetype');
    message.aggregate_id := @schema@._decode_header('ce-subject', flat ->> 'ce-subject');
    IF (flat ->> 'ce-aggregateseq' ~ '^[1-9][0-9]{0,17}$') IS NOT TRUE THEN
        PERFORM @schema@._reject('headers', 'must have a ce-aggregateseq that is a whole number from 1 up');
    ELSIF (flat ->> 'ce-epoch' ~ '^[1-9][0-9]{0,8}$') IS NOT TRUE THEN
        PERFORM @schema@._reject('headers', 'must have a ce-epoch that is a whole number from 1 up');
    ELSIF flat ->> 'ce-id' !~ '^[0-9A-Fa-f]{8}(-[0-9A-Fa-f]{4}){3}-[0-9A-Fa-f]{12}$' THEN
        PERFORM @schema@._reject('headers', 'must have a ce-id that is a UUID');
    END IF;
    message.seq := flat ->> 'ce-aggregateseq';
    message.epoch := flat ->> 'ce-epoch';
    message.event_id := flat ->> 'ce-id';
    RETURN message;
END
$$;
