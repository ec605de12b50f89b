-- A mirror reports every 2 s. One that has been silent for a minute was killed, or is cut off.
CREATE OR REPLACE FUNCTION @schema@._mirror_state(mirror @schema@.mirrored) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN mirror.state = 'running' AND mirror.seen_at < statement_timestamp() - interval '1 minute'
                THEN 'silent' ELSE mirror.state END
$$;
