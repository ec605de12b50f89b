-- The text as one word for a POSIX shell.
CREATE OR REPLACE FUNCTION @schema@._shell_word(word text) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN word COLLATE "C" ~ '^[A-Za-z0-9_.:%-]+$' THEN word ELSE '''' || replace(word, '''', E'''\\''''') || '''' END
$$;
