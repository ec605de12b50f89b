-- An aggregate's events after a number, in order. If some of them have been pruned, the first row has
-- the state 'pruned', the highest pruned number, and nothing else.
CREATE OR REPLACE FUNCTION @schema@.history(aggregate_type text, aggregate_id anycompatible,
                                            after_seq bigint DEFAULT 0, max_events bigint DEFAULT NULL)
-- It runs with the caller's rights, because casting the id to text can run the caller's code.
RETURNS SETOF @schema@.history_entry LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY
    SELECT * FROM @schema@._read_history(aggregate_type, aggregate_id::pg_catalog.text, after_seq, max_events);
END
$$;
