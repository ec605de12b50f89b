-- Makes this database the outbox's home. With `checked`, the source is new, so there is nothing to check.
CREATE OR REPLACE FUNCTION outbox.home_move_in(checked boolean) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    before timestamptz := (SELECT h.confirmed_at FROM outbox.home h);
    boot bigint;
BEGIN
    DELETE FROM outbox.home;
    INSERT INTO outbox.home (database_oid, table_oid, confirmed_at)
    SELECT d.oid, 'outbox.home'::regclass,
           CASE WHEN before IS NULL OR checked THEN 'epoch' ELSE greatest(clock_timestamp(), before + '1 ms') END
    FROM pg_database d WHERE d.datname = current_database();
    -- Not pg_current_xact_id(), which differs from xmin inside a savepoint.
    UPDATE outbox.home SET xact = xmin;

    -- A template or a dump brings the original's leases along.
    DELETE FROM outbox.boot;
    boot := outbox.current_boot();
    INSERT INTO outbox.standing DEFAULT VALUES ON CONFLICT DO NOTHING;
    UPDATE outbox.standing s
    SET checked_boot = CASE WHEN checked THEN boot END, checked_at = clock_timestamp(), doubt = NULL, tied = false,
        confirmed = before IS NOT NULL AND NOT checked, stream_told_in = NULL,
        used = NOT checked AND (s.used OR EXISTS (SELECT FROM outbox.counter));
    IF checked THEN
        PERFORM setval('outbox.inherited', -1);
    END IF;
END
$$;
