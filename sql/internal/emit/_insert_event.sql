-- The trigger that turns an INSERT into outbox.events into an event.
CREATE OR REPLACE FUNCTION @schema@._insert_event() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp @plan_by_index@ AS $$
BEGIN
    IF num_nonnulls(NEW.aggregate_seq, NEW.sent_at, NEW.stream, NEW.stream_seq, NEW.last_error, NEW.redacted_at) > 0
       OR NEW.state <> 'pending' THEN
        PERFORM @schema@._reject('aggregate_seq, state, sent_at, stream, stream_seq, last_error and redacted_at',
                                 'are set by the outbox and cannot be inserted');
    ELSIF NEW.payload_bytes IS NOT NULL OR NEW.content_type <> 'application/json' THEN
        PERFORM @schema@._reject('payload_bytes and content_type', 'cannot be inserted; call @schema@.emit_bytes');
    END IF;
    NEW.event_id := @schema@._append(NEW.aggregate_type, NEW.aggregate_id, NEW.event_type, NEW.payload,
                                     NULL, NULL, NEW.headers, NULL, NEW.event_id);
    -- ORMs fill created_at of their own accord; the outbox's time replaces theirs.
    SELECT e.seq, e.created_at, e.headers, 'application/json', 'pending'
    INTO NEW.aggregate_seq, NEW.created_at, NEW.headers, NEW.content_type, NEW.state
    FROM @schema@._event_by_id(NEW.event_id) e;
    RETURN NEW;
END
$$;
