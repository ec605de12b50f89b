-- Applies the input rules and stores one event: the body of emit, emit_bytes and inserts into events.
-- Give either json_payload, or raw_payload with its content_type.
CREATE OR REPLACE FUNCTION @schema@._append(aggregate_type text, aggregate_id text, event_type text,
                                            json_payload json, raw_payload bytea, content_type text,
                                            headers jsonb, idempotency_key text, event_id uuid) RETURNS uuid
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    body bytea := CASE WHEN content_type IS NULL THEN convert_to(json_payload::text, 'UTF8') ELSE raw_payload END;
    earlier uuid;
BEGIN
    -- Short printable ASCII passes on one test; anything else gets the full checks.
    IF (aggregate_type || aggregate_id || event_type COLLATE "C" !~ '[^ -~]'
        AND least(octet_length(aggregate_type), octet_length(aggregate_id)) > 0
        AND octet_length(aggregate_type) + octet_length(aggregate_id) + octet_length(event_type) < 256
        AND strpos('.' || event_type || '.' COLLATE "C", '..') = 0) IS NOT TRUE
    THEN
        PERFORM @schema@._check_names(aggregate_type, aggregate_id, event_type);
    END IF;
    -- A tracked table's aggregate type has a dot, so most events need no lookup.
    IF strpos(aggregate_type COLLATE "C", '.') > 0 OR starts_with(event_type COLLATE "C", 'outbox.') THEN
        PERFORM @schema@._refuse_forgery(aggregate_type, event_type);
    END IF;
    IF content_type IS NOT NULL THEN
        PERFORM @schema@._check_name('content_type', content_type);
    END IF;
    IF headers IS NOT NULL OR current_setting('@schema@.headers', true) <> '' THEN
        headers := coalesce(@schema@._with_default_headers(headers), '{}');
    END IF;
    -- The setting cannot go below 1024, so small events need not read it.
    IF @schema@._message_size(body, headers) > 1024 THEN
        IF @schema@._message_size(body, headers) > @schema@._get_setting('max_event_bytes')::integer THEN
            RAISE EXCEPTION 'outbox: payload and headers are % bytes, more than max_event_bytes (%)',
                @schema@._message_size(body, headers), @schema@._get_setting('max_event_bytes')
                USING ERRCODE = 'program_limit_exceeded',
                      HINT = 'Send a reference to the data, or raise max_event_bytes and the broker''s max_payload.';
        END IF;
    END IF;
    IF idempotency_key IS NOT NULL THEN
        PERFORM @schema@._check_name('idempotency_key', idempotency_key);
        -- If another transaction has used this key and not yet ended, the lock waits for it.
        idempotency_key := (CASE WHEN current_setting('transaction_isolation') = 'serializable'
                                 THEN @schema@._count_serializable(aggregate_type, aggregate_id, 0)
                                 ELSE @schema@._lock_counter(aggregate_type, aggregate_id) END).ref
                           || ':' || idempotency_key;
        earlier := @schema@._find_repeat(idempotency_key, event_type, body, content_type);
        IF earlier IS NOT NULL THEN
            RETURN earlier;
        END IF;
    END IF;
    RETURN @schema@._store_event(aggregate_type, aggregate_id, event_type, body, content_type, headers,
                                 idempotency_key, event_id);
END
$$;
