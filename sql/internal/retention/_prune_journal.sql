-- Deletes a few journal entries that are both older than `expired` and not among the newest 100,000.
-- Returns whether it deleted any.
CREATE OR REPLACE FUNCTION @schema@._prune_journal(expired timestamptz) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM @schema@.journal WHERE id = ANY (ARRAY(
        SELECT o.id FROM (SELECT j.id, j.at FROM @schema@.journal j
                          WHERE j.id <= (SELECT max(n.id) - 100000 FROM @schema@.journal n)
                            AND NOT @schema@._changes_source(j) ORDER BY j.id LIMIT 2000) o
        WHERE o.at < expired));
    RETURN FOUND;
END
$$;
