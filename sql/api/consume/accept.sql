-- Tells a consumer, inside its own transaction, what to do with a message:
--   apply       it is the next event of its aggregate, and counts as applied if the transaction commits
--   duplicate   it has been applied
--   superseded  it was never applied, and must not be: a restore took it back, and other events have its number
--   gap         an earlier event is missing; never returned with allow_gaps
-- Whatever the answer, others who ask about this consumer and aggregate wait until the transaction ends.
CREATE OR REPLACE FUNCTION @schema@.accept(consumer text, headers jsonb, allow_gaps boolean DEFAULT false) RETURNS text
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    flat jsonb := @schema@._flatten_headers(headers);
    message @schema@.acceptance := @schema@._read_headers(consumer, flat);
    reached @schema@.acceptance := @schema@._lock_acceptance(message);
    answer text := @schema@._judge_message(message, reached, flat);
BEGIN
    IF allow_gaps IS NULL THEN
        PERFORM @schema@._reject('allow_gaps', 'must be true or false');
    ELSIF answer = 'gap' AND allow_gaps THEN
        answer := 'apply';
    END IF;
    IF answer = 'apply' OR answer = 'duplicate' AND message.epoch > reached.epoch THEN
        PERFORM @schema@._save_acceptance(message, reached);
    END IF;
    RETURN answer;
END
$$;

-- For drivers that type a parameter as text or json.
CREATE OR REPLACE FUNCTION @schema@.accept(consumer text, headers text, allow_gaps boolean DEFAULT false) RETURNS text
LANGUAGE sql AS $$
    SELECT @schema@.accept(consumer, headers::pg_catalog.jsonb, allow_gaps)
$$;

CREATE OR REPLACE FUNCTION @schema@.accept(consumer text, headers json, allow_gaps boolean DEFAULT false) RETURNS text
LANGUAGE sql AS $$
    SELECT @schema@.accept(consumer, headers::pg_catalog.jsonb, allow_gaps)
$$;
