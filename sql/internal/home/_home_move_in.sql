-- Makes this database the outbox's home. With `checked`, the source is new, so there is nothing to check.
CREATE OR REPLACE FUNCTION @schema@._home_move_in(checked boolean) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    moved boolean := NOT checked AND EXISTS (SELECT FROM @schema@.home);
    boot bigint;
BEGIN
    PERFORM @schema@._home_write(moved);
    -- A template or a dump brings the original's leases along.
    DELETE FROM @schema@.boot;
    boot := @schema@._current_boot();
    INSERT INTO @schema@.standing DEFAULT VALUES ON CONFLICT DO NOTHING;
    UPDATE @schema@.standing s
    SET checked_boot = CASE WHEN checked THEN boot END, checked_at = clock_timestamp(), doubt = NULL, tied = false,
        confirmed = moved, stream_told_in = NULL,
        used = NOT checked AND (s.used OR EXISTS (SELECT FROM @schema@.counter));
    PERFORM @schema@._keep_settings();
    IF checked THEN
        PERFORM setval('@schema@.inherited', -1);
    END IF;
END
$$;
