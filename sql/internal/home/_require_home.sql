-- Raises unless this database is known to be the outbox's home. For whatever changes the streams: a copy must not.
CREATE OR REPLACE FUNCTION @schema@._require_home() RETURNS void
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    home jsonb := @schema@._home_status();
BEGIN
    IF home ->> 'state' = 'doubt' THEN
        RAISE EXCEPTION 'outbox: this database may be a copy of the outbox: %', @schema@._home_doubt()
            USING ERRCODE = 'object_not_in_prerequisite_state', HINT = home ->> 'remedy';
    ELSIF home ->> 'state' = 'unchecked' AND NOT (@schema@._home_is_here() AND (SELECT s.confirmed FROM @schema@.standing s)) THEN
        RAISE EXCEPTION 'outbox: since PostgreSQL started, no publisher has checked that this database is not a copy'
            USING ERRCODE = 'object_not_in_prerequisite_state',
                  HINT = 'Start `outboxd run`, or say that it is the outbox''s home with `outboxd confirm moved`.';
    END IF;
END
$$;
