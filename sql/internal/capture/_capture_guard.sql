-- Raises in a database that may be a copy of the outbox: it would take the original's changes out of the slot.
-- A physical copy looks like a restart until a publisher has made the home check. A reader waits for that, unless
-- the outbox has never had a publisher.
CREATE OR REPLACE FUNCTION @schema@._capture_guard() RETURNS void
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF @schema@._home_doubt() IS NOT NULL THEN
        PERFORM @schema@._require_home();
    ELSIF @schema@._home_standing() = 'unchecked'
          AND (SELECT s.checked_boot IS NOT NULL AND NOT s.confirmed FROM @schema@.standing s) THEN
        RAISE EXCEPTION 'outbox: since PostgreSQL started, no publisher has checked that this database is not a copy'
            USING ERRCODE = 'cannot_connect_now',
                  HINT = 'Start `outboxd run`, or say that it is the outbox''s home with `outboxd confirm moved`.';
    END IF;
END
$$;
