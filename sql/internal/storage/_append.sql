-- Applies the input rules and stores one event: the body of emit, emit_bytes and inserts into events.
-- Give either json_payload, or raw_payload with its content_type.
--
-- PostgreSQL sets up each expression anew in each transaction, which costs more than running it. So the usual event,
-- the first of its transaction, meets as few as can be and no other function. `make bench-emit` counts the cost.
CREATE OR REPLACE FUNCTION @schema@._append(aggregate_type text, aggregate_id text, event_type text,
                                            json_payload json, raw_payload bytea, content_type text,
                                            headers jsonb, idempotency_key text, event_id uuid) RETURNS uuid
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    body bytea := CASE WHEN content_type IS NULL THEN convert_to(json_payload::text, 'UTF8') ELSE raw_payload END;
    own_ref bigint;
    own_seq bigint;
    own_time timestamptz;
    own_pos bigint;
    own_id uuid;
BEGIN
    IF content_type IS NOT NULL OR headers IS NOT NULL OR idempotency_key IS NOT NULL OR octet_length(body) > 1024
       OR current_setting('@schema@.headers', true) <> '' OR @schema@._may_be_forged(aggregate_type, event_type)
       OR NOT @schema@._has_plain_names(aggregate_type, aggregate_id, event_type)
    THEN
        headers := @schema@._check_event(aggregate_type, aggregate_id, event_type, body, content_type, headers,
                                         idempotency_key);
        IF idempotency_key IS NOT NULL THEN
            -- If another transaction has used this key and not yet ended, the lock waits for it.
            idempotency_key := (CASE WHEN current_setting('transaction_isolation') = 'serializable'
                                     THEN @schema@._count_serializable(aggregate_type, aggregate_id, 0)
                                     ELSE @schema@._lock_counter(aggregate_type, aggregate_id) END).ref
                               || ':' || idempotency_key;
            own_id := @schema@._find_repeat(idempotency_key, event_type, body, content_type);
            IF own_id IS NOT NULL THEN
                RETURN own_id;
            END IF;
        END IF;
    END IF;

    -- This is _store_event, cut down to a transaction's first event, a counter that is up to date, and a sound clock.
    LOOP
        IF current_setting('@schema@.counted', true) = '0' AND @schema@._keep_in_step() THEN
            INSERT INTO @schema@.counter AS c (last_seq, xact, burst, last_at, aggregate_type, aggregate_id)
            VALUES (1, pg_current_xact_id(), 1, clock_timestamp(), _append.aggregate_type, _append.aggregate_id)
            ON CONFLICT ON CONSTRAINT counter_pkey DO UPDATE
                SET last_seq = c.last_seq + 1, xact = excluded.xact, burst = 1, last_at = clock_timestamp()
                WHERE c.burst < 32 AND c.last_at < clock_timestamp()
            RETURNING c.ref, c.last_seq, c.last_at, nextval('@schema@.position'), coalesce(event_id, gen_random_uuid())
            INTO own_ref, own_seq, own_time, own_pos, own_id;
            IF FOUND THEN
                INSERT INTO @schema@.event (id, ref, seq, created_at, event_id, given_id, aggregate_type, aggregate_id,
                                            event_type, payload, content_type, headers, idempotency_key, txid)
                VALUES (own_pos, own_ref, own_seq, own_time, own_id, event_id IS NOT NULL, aggregate_type, aggregate_id,
                        event_type, body, content_type, headers, idempotency_key, @schema@._own_txid());
                -- The setting is what _count_events would note.
                IF set_config('@schema@.counted', own_pos::text, true) IS NOT NULL
                   AND own_pos <= pg_sequence_last_value('@schema@.bell') THEN
                    PERFORM @schema@._notify_publishers();
                END IF;
                RETURN own_id;
            END IF;
        END IF;
        -- Some pools send RESET ALL after every transaction.
        EXIT WHEN CASE WHEN current_setting('@schema@.counted', true) <> '' THEN true ELSE @schema@._restore_count() <> '0' END;
    END LOOP;
    RETURN @schema@._store_event(aggregate_type, aggregate_id, event_type, body, content_type, coalesce(headers, '{}'),
                                 idempotency_key, event_id);
END
$$;
