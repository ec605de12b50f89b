-- Records a decision in the journal.
CREATE OR REPLACE FUNCTION @schema@._write_journal(action text, event_id uuid, detail jsonb) RETURNS void
LANGUAGE sql AS $$
    SELECT @schema@._keep_in_step();
    INSERT INTO @schema@.journal (action, event_id, detail) VALUES (action, event_id, detail)
$$;
