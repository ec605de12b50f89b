-- Locks those of the tables that the caller owns, with their partitions: all or none. Writers queue behind a lock that is
-- waited for, so each attempt is short, and ends before one of them would look for a deadlock.
CREATE OR REPLACE FUNCTION @schema@._lock_briefly(rels regclass[], exclusive boolean) RETURNS void
LANGUAGE plpgsql SET lock_timeout = 0 AS $$
DECLARE
    most integer := (SELECT setting::integer / 2 FROM pg_settings WHERE name = 'deadlock_timeout');
    patience integer;
    deadline timestamptz;
    rel regclass;
BEGIN
    FOREACH patience IN ARRAY '{50, 50, 100, 100, 200, 200, 500, 500}'::integer[] LOOP
        deadline := clock_timestamp() + least(patience, most) * interval '1 ms';
        BEGIN
            FOR rel IN SELECT c.oid FROM unnest(rels) given, @schema@._table_tree(given) member, pg_class c
                       WHERE c.oid = member AND c.relkind IN ('r', 'p') AND pg_has_role(c.relowner, 'USAGE') LOOP
                PERFORM set_config('lock_timeout', greatest(
                    1, extract(epoch FROM deadline - clock_timestamp()) * 1000)::integer::text, true);
                EXECUTE format('LOCK TABLE ONLY %s IN %s EXCLUSIVE MODE', rel,
                               CASE WHEN exclusive THEN 'ACCESS' ELSE 'SHARE ROW' END);
            END LOOP;
            RETURN;
        EXCEPTION WHEN lock_not_available THEN
            PERFORM pg_sleep(0.02);
        END;
    END LOOP;
    RAISE EXCEPTION 'outbox: gave up waiting for a transaction that uses %; run this again', rel
        USING ERRCODE = 'lock_not_available';
END
$$;
