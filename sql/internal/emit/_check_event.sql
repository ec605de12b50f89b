-- Raises unless an application's event follows the input rules. Returns its headers, cleaned and with the defaults.
CREATE OR REPLACE FUNCTION @schema@._check_event(aggregate_type text, aggregate_id text, event_type text, body bytea,
                                                 content_type text, headers jsonb, idempotency_key text) RETURNS jsonb
LANGUAGE plpgsql AS $$
BEGIN
    IF NOT @schema@._has_plain_names(aggregate_type, aggregate_id, event_type) THEN
        PERFORM @schema@._check_names(aggregate_type, aggregate_id, event_type);
    END IF;
    IF @schema@._may_be_forged(aggregate_type, event_type) THEN
        PERFORM @schema@._refuse_forgery(aggregate_type, event_type);
    END IF;
    IF content_type COLLATE "C" !~ '^[ -~]+$' OR octet_length(content_type) > 255 THEN
        PERFORM @schema@._check_name('content_type', content_type);
    END IF;
    IF idempotency_key COLLATE "C" !~ '^[ -~]+$' OR octet_length(idempotency_key) > 255 THEN
        PERFORM @schema@._check_name('idempotency_key', idempotency_key);
    END IF;
    headers := CASE WHEN current_setting('@schema@.headers', true) <> '' THEN @schema@._with_default_headers(headers)
                    WHEN headers IS NOT NULL THEN @schema@._clean_headers(headers) END;
    -- The setting cannot go below 1024, so small events need not read it. The headers' text is longer than they count.
    IF coalesce(octet_length(body), 0) + coalesce(octet_length(convert_to(headers::text, 'UTF8')), 0) > 1024 THEN
        IF @schema@._message_size(body, headers) > @schema@._get_setting('max_event_bytes')::integer THEN
            RAISE EXCEPTION 'outbox: payload and headers are % bytes, more than max_event_bytes (%)',
                @schema@._message_size(body, headers), @schema@._get_setting('max_event_bytes')
                USING ERRCODE = 'program_limit_exceeded',
                      HINT = 'Send a reference to the data, or raise max_event_bytes and the broker''s max_payload.';
        END IF;
    END IF;
    RETURN headers;
END
$$;
