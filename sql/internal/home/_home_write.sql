-- Writes the row of outbox.home for this database. A confirmation outranks all earlier ones, whatever the clock says.
CREATE OR REPLACE FUNCTION @schema@._home_write(confirmed boolean) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    before timestamptz := (SELECT max(h.confirmed_at) FROM @schema@.home h);
BEGIN
    DELETE FROM @schema@.home;
    INSERT INTO @schema@.home (database_oid, table_oid, confirmed_at)
    SELECT d.oid, '@schema@.home'::regclass,
           CASE WHEN confirmed THEN greatest(clock_timestamp(), before + '1 ms') ELSE 'epoch' END
    FROM pg_database d WHERE d.datname = current_database();
    -- Not pg_current_xact_id(), which differs from xmin inside a savepoint.
    UPDATE @schema@.home SET xact = xmin;
END
$$;
