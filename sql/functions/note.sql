-- Records a decision in the journal.
CREATE OR REPLACE FUNCTION outbox.note(action text, event_id uuid, detail jsonb) RETURNS void
LANGUAGE sql AS $$
    SELECT outbox.keep_in_step();
    INSERT INTO outbox.journal (action, event_id, detail) VALUES (action, event_id, detail)
$$;
