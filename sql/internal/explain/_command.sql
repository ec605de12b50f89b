-- A command line that acts on this outbox.
CREATE OR REPLACE FUNCTION @schema@._command(words text) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT 'outboxd ' || words || CASE WHEN @schema_key@ = 0 THEN '' ELSE ' --schema @schema@' END
$$;
