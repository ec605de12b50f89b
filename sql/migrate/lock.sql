-- Takes every lock that the change needs, or none. Each attempt ends before an application that waits for it
-- looks for a deadlock, so that the application never loses one.
DO $$
DECLARE
    most integer := (SELECT setting::integer / 2 FROM pg_settings WHERE name = 'deadlock_timeout');
    patience integer;
    deadline timestamptz;
    statement text;
BEGIN
    FOREACH patience IN ARRAY '{50, 50, 100, 100, 200, 200, 500, 500}'::integer[] LOOP
        deadline := clock_timestamp() + least(patience, most) * interval '1 ms';
        BEGIN
            -- In the order of an emit. LOCK on a view would take its tables too, in another order.
            FOR statement IN
                SELECT CASE c.relkind WHEN 'v' THEN format('ALTER VIEW %s OWNER TO %s', c.oid::regclass, c.relowner::regrole)
                       ELSE format('LOCK TABLE ONLY %s IN %s EXCLUSIVE MODE', c.oid::regclass,
                                   CASE WHEN own THEN 'ACCESS' ELSE 'SHARE ROW' END) END
                FROM pg_class c, LATERAL (SELECT c.relnamespace = '@schema@'::regnamespace) own (own)
                WHERE pg_has_role(c.relowner, 'USAGE') AND CASE
                    WHEN own THEN c.relkind IN ('v', 'r')
                    -- Tables whose triggers the upgrade from schema 1 enables for the replica role.
                    ELSE to_regclass('@schema@.granted') IS NULL AND c.oid IN (
                        SELECT g.tgrelid FROM pg_trigger g WHERE g.tgname IN ('@schema@_track', '@schema@_adopt')) END
                ORDER BY own, c.relispartition, c.relkind DESC, array_position('{counter, event}', c.relname), c.oid
            LOOP
                PERFORM set_config('lock_timeout', greatest(
                    1, extract(epoch FROM deadline - clock_timestamp()) * 1000)::integer::text, true);
                EXECUTE statement;
            END LOOP;
            SET LOCAL lock_timeout = '1s';
            RETURN;
        EXCEPTION WHEN lock_not_available THEN
            PERFORM pg_sleep(0.02);
        END;
    END LOOP;
    RAISE EXCEPTION 'outbox: gave up waiting for a lock that another transaction holds; run this again'
        USING ERRCODE = 'lock_not_available';
END
$$;
