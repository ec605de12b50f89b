-- Numbers an event and queues it. Checks nothing; the caller pins search_path. `event_id` is NULL unless the
-- application gave one. NULL `headers` stand for the defaults of set_headers, and {} for none.
--
-- The counter's row lock lasts until commit, so number order is commit order and a rollback leaves
-- no gap. Each update in one transaction walks all earlier versions of the row, which is quadratic,
-- so after 32 a transaction only holds the lock and takes its numbers from the event index.
-- The counter also has the last event's time, so that times rise even if the clock steps back.
CREATE OR REPLACE FUNCTION @schema@._store_event(aggregate_type text, aggregate_id text, event_type text,
                                                 payload bytea, content_type text, headers jsonb,
                                                 scoped_key text, event_id uuid) RETURNS uuid
LANGUAGE plpgsql AS $$
DECLARE
    own_id uuid := coalesce(event_id, gen_random_uuid());
    own_ref bigint;
    own_seq bigint;
    own_time timestamptz;
    own_pos bigint;
    own_txid bigint := @schema@._own_txid();
    counted bigint[] := @schema@._counted_events();
    past_burst boolean := false;
    must_notify boolean;
    ignored boolean := @schema@._keep_in_step();
BEGIN
    headers := CASE WHEN headers IS NULL AND current_setting('@schema@.headers', true) <> ''
                    THEN @schema@._with_default_headers(NULL) ELSE nullif(headers, '{}') END;
    IF current_setting('transaction_isolation') = 'serializable' THEN
        SELECT c.ref, c.last_seq, c.last_at INTO own_ref, own_seq, own_time
        FROM @schema@._count_serializable(aggregate_type, aggregate_id, 1) c;
    ELSE
        INSERT INTO @schema@.counter AS c (last_seq, xact, burst, last_at, aggregate_type, aggregate_id)
        VALUES (1, pg_current_xact_id(), 1, clock_timestamp(), _store_event.aggregate_type, _store_event.aggregate_id)
        ON CONFLICT ON CONSTRAINT counter_pkey DO UPDATE
            SET last_seq = c.last_seq + 1, xact = excluded.xact,
                burst = CASE WHEN c.xact = excluded.xact THEN c.burst + 1 ELSE 1 END,
                last_at = @schema@._time_after(c.last_at)
            WHERE c.burst < 32
        RETURNING c.ref, c.last_seq, c.last_at INTO own_ref, own_seq, own_time;
    END IF;
    IF NOT FOUND THEN
        SELECT * INTO own_ref, own_seq, past_burst, own_time
        FROM @schema@._number_past_burst(aggregate_type, aggregate_id);
    END IF;

    -- The position is drawn under the lock, so that it rises with the number.
    INSERT INTO @schema@.event (id, ref, seq, created_at, event_id, given_id, uncounted, aggregate_type,
                                aggregate_id, event_type, payload, content_type, headers, idempotency_key, txid)
    VALUES (nextval('@schema@.position'), own_ref, own_seq, own_time, own_id, _store_event.event_id IS NOT NULL,
            past_burst, _store_event.aggregate_type, _store_event.aggregate_id, _store_event.event_type,
            _store_event.payload, _store_event.content_type, _store_event.headers, scoped_key, own_txid)
    RETURNING id, id <= pg_sequence_last_value('@schema@.bell') INTO own_pos, must_notify;
    INSERT INTO @schema@.queue (pos, event, ref, seq, size, lane)
    VALUES (own_pos, own_pos, own_ref, own_seq, @schema@._message_size(payload, headers), @schema@._lane_of(own_ref));
    ignored := @schema@._count_events(own_txid, counted, 1, own_pos, own_pos) IS NULL;
    IF must_notify THEN
        PERFORM @schema@._notify_publishers();
    END IF;
    RETURN own_id;
END
$$;
