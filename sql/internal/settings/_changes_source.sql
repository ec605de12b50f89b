-- Whether a journal entry records a former value of `source`. Pruning keeps those, since verify
-- knows this outbox's older messages by them. Written to be inlined.
CREATE OR REPLACE FUNCTION @schema@._changes_source(entry @schema@.journal) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT entry.action = 'configure' AND entry.detail @> '{"name": "source"}'
$$;
