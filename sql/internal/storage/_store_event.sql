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
    own_headers jsonb := CASE WHEN headers IS NOT NULL THEN nullif(headers, '{}')
                              WHEN current_setting('@schema@.headers', true) <> ''
                              THEN @schema@._with_default_headers(NULL) END;
    counted text := @schema@._counted_events();
    own_ref bigint;
    own_seq bigint;
    own_time timestamptz;
    own_pos bigint;
    past_burst boolean;
    numbered record;
BEGIN
    -- _count_serializable keeps in step by itself.
    IF current_setting('transaction_isolation') <> 'serializable' AND @schema@._keep_in_step() THEN
        INSERT INTO @schema@.counter AS c (last_seq, xact, burst, last_at, aggregate_type, aggregate_id)
        VALUES (1, pg_current_xact_id(), 1, clock_timestamp(), _store_event.aggregate_type, _store_event.aggregate_id)
        ON CONFLICT ON CONSTRAINT counter_pkey DO UPDATE
            SET last_seq = c.last_seq + 1, xact = excluded.xact,
                burst = CASE WHEN c.xact = excluded.xact THEN c.burst + 1::smallint ELSE 1::smallint END,
                last_at = @schema@._time_after(c.last_at)
            WHERE c.burst < 32
        RETURNING c.ref, c.last_seq, c.last_at INTO own_ref, own_seq, own_time;
        IF NOT FOUND THEN
            numbered := @schema@._number_past_burst(aggregate_type, aggregate_id);
            own_ref := numbered.ref;
            own_seq := numbered.seq;
            own_time := numbered.created_at;
            past_burst := numbered.uncounted;
        END IF;
    ELSE
        SELECT c.ref, c.last_seq, c.last_at INTO own_ref, own_seq, own_time
        FROM @schema@._count_serializable(aggregate_type, aggregate_id, 1) c;
    END IF;

    -- The position is drawn under the lock, so that it rises with the number.
    own_pos := nextval('@schema@.position');
    INSERT INTO @schema@.event (id, ref, seq, created_at, event_id, given_id, uncounted, aggregate_type,
                                aggregate_id, event_type, payload, content_type, headers, idempotency_key, txid)
    VALUES (own_pos, own_ref, own_seq, own_time, own_id, event_id IS NOT NULL, past_burst IS TRUE, aggregate_type,
            aggregate_id, event_type, payload, content_type, own_headers, scoped_key, @schema@._own_txid());
    counted := CASE counted WHEN '0' THEN set_config('@schema@.counted', own_pos::text, true)
                            ELSE @schema@._count_events(counted, 1, own_pos, own_pos) END;
    IF own_pos <= pg_sequence_last_value('@schema@.bell') THEN
        PERFORM @schema@._notify_publishers();
    END IF;
    RETURN own_id;
END
$$;
