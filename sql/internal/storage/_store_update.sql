-- _store_event, cut down to the usual change of a tracked row: a small `updated` that is its transaction's first event,
-- with no default headers, a counter that exists and is up to date, and a sound clock. Otherwise it returns false.
CREATE OR REPLACE FUNCTION @schema@._store_update(own_type text, own_id text, body bytea) RETURNS boolean
LANGUAGE plpgsql @plan_by_index@ AS $$
DECLARE
    own_ref bigint;
    own_seq bigint;
    own_time timestamptz;
    own_pos bigint;
BEGIN
    IF octet_length(body) > 16384 OR current_setting('@schema@.headers', true) <> ''
       OR current_setting('transaction_isolation') = 'serializable' OR NOT @schema@._keep_in_step() THEN
        RETURN false;
    END IF;
    UPDATE @schema@.counter c SET last_seq = c.last_seq + 1, xact = pg_current_xact_id(), burst = 1, last_at = clock_timestamp()
    WHERE c.aggregate_type = own_type COLLATE "C" AND c.aggregate_id = own_id COLLATE "C"
      AND c.burst < 32 AND c.last_at < clock_timestamp()
    RETURNING c.ref, c.last_seq, c.last_at, nextval('@schema@.position') INTO own_ref, own_seq, own_time, own_pos;
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    INSERT INTO @schema@.event (id, ref, seq, created_at, event_id, given_id, aggregate_type, aggregate_id, event_type,
                                payload, txid)
    VALUES (own_pos, own_ref, own_seq, own_time, gen_random_uuid(), false, own_type, own_id, 'updated', body,
            @schema@._own_txid());
    -- The setting is what _count_events would note.
    IF set_config('@schema@.counted', own_pos::text, true) IS NOT NULL AND own_pos <= pg_sequence_last_value('@schema@.bell') THEN
        PERFORM @schema@._notify_publishers();
    END IF;
    RETURN true;
END
$$;
