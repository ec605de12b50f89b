-- Whether a receipt's message held content that has been redacted since, and so ought to be gone.
-- Written to be inlined.
CREATE OR REPLACE FUNCTION @schema@._verify_had_content(e @schema@.event, generation integer, sent_at timestamptz) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT e.redacted_at IS NOT NULL AND (sent_at <= e.redacted_at OR (generation = 0 AND e.skipped_at IS NOT NULL))
$$;
