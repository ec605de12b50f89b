-- Gives up the events missing before a message, so that accept will apply it. Returns how many numbers were passed
-- over (1 if a new epoch leaves that unknown), or 0, with nothing changed, if accept would not have answered 'gap'.
CREATE OR REPLACE FUNCTION @schema@.seek(consumer text, headers jsonb) RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    flat jsonb := @schema@._flatten_headers(headers);
    message @schema@.acceptance := @schema@._read_headers(consumer, flat);
    reached @schema@.acceptance := @schema@._lock_acceptance(message);
BEGIN
    IF @schema@._judge_message(message, reached, flat) <> 'gap' THEN
        RETURN 0;
    END IF;
    message.seq := message.seq - 1;
    message.event_id := NULL;
    PERFORM @schema@._save_acceptance(message, reached);
    RETURN greatest(message.seq - reached.seq, 1);
END
$$;

CREATE OR REPLACE FUNCTION @schema@.seek(consumer text, headers text) RETURNS bigint
LANGUAGE sql AS $$
    SELECT @schema@.seek(consumer, headers::pg_catalog.jsonb)
$$;

CREATE OR REPLACE FUNCTION @schema@.seek(consumer text, headers json) RETURNS bigint
LANGUAGE sql AS $$
    SELECT @schema@.seek(consumer, headers::pg_catalog.jsonb)
$$;

-- Declares that a consumer has applied an aggregate up to a number, as after loading a snapshot of it.
-- The names are plain text. It can move backwards, and returns by how many numbers it moved.
CREATE OR REPLACE FUNCTION @schema@.seek(consumer text, source text, aggregate_type text, aggregate_id text,
                                         aggregate_seq bigint, epoch integer) RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    wanted @schema@.acceptance;
    reached @schema@.acceptance;
BEGIN
    PERFORM @schema@._check_name('consumer', consumer), @schema@._check_name('source', source),
            @schema@._check_name('aggregate_type', aggregate_type), @schema@._check_name('aggregate_id', aggregate_id);
    IF (aggregate_seq BETWEEN 0 AND 999999999999999999) IS NOT TRUE THEN
        PERFORM @schema@._reject('aggregate_seq', 'must be 0 or more, with at most 18 digits');
    ELSIF (epoch >= 1) IS NOT TRUE THEN
        PERFORM @schema@._reject('epoch', 'must be 1 or more');
    END IF;
    SELECT aggregate_seq, epoch, consumer, convert_to(source, 'UTF8'), convert_to(aggregate_type, 'UTF8'),
           convert_to(aggregate_id, 'UTF8')
    INTO wanted.seq, wanted.epoch, wanted.consumer, wanted.source, wanted.aggregate_type, wanted.aggregate_id;
    reached := @schema@._lock_acceptance(wanted);
    -- As if it had always stood there, so that all of the earlier epochs counts as applied.
    PERFORM @schema@._save_acceptance(wanted, wanted);
    RETURN wanted.seq - reached.seq;
END
$$;
