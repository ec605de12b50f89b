-- Raises unless the three names of an event follow the input rules.
CREATE OR REPLACE FUNCTION @schema@._check_names(aggregate_type text, aggregate_id text, event_type text)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM @schema@._check_name('aggregate_type', aggregate_type);
    PERFORM @schema@._check_name('aggregate_id', aggregate_id);
    PERFORM @schema@._check_name('event_type', event_type);
    IF strpos('.' || event_type || '.' COLLATE "C", '..') > 0 THEN
        PERFORM @schema@._reject('event_type', 'must not have an empty dot-separated part');
    END IF;
END
$$;
