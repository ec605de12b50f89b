-- The name of a setting in which a statement holds changes, or NULL before the first track. Anyone may read and write a
-- setting, but nobody can list those that are made up, so the name has a secret. Any `slot` gives one of 32.
-- Written to be inlined.
CREATE OR REPLACE FUNCTION @schema@._held_setting(slot integer) RETURNS text
LANGUAGE sql AS $$
    SELECT '@schema@.held_' || pg_sequence_last_value('@schema@.held_secret')::text || '_' || (slot & 31)::text
$$;
