-- Resends sent events, in order within each aggregate, as a job that publishers work through.
-- The filters combine; `since` (inclusive) and `until` (exclusive) go by created_at. For everything,
-- give since => '-infinity'. Returns what was selected, and the job's id unless it is a dry run or
-- selects nothing. Refuses a selection that reaches behind what is kept.
CREATE OR REPLACE FUNCTION @schema@.replay(aggregate_type text DEFAULT NULL,
                                           aggregate_id anycompatible DEFAULT NULL::text,
                                           event_type text DEFAULT NULL, since timestamptz DEFAULT NULL,
                                           until timestamptz DEFAULT NULL, dry_run boolean DEFAULT false) RETURNS jsonb
-- It runs with the caller's rights, because casting the id to text can run the caller's code.
LANGUAGE plpgsql AS $$
BEGIN
    RETURN @schema@._replay_begin(aggregate_type, aggregate_id::pg_catalog.text, event_type, since, until, dry_run);
END
$$;
