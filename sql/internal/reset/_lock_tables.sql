-- Locks all the tables or none. Each attempt ends before a transaction that waits for it looks for a deadlock.
CREATE OR REPLACE FUNCTION @schema@._lock_tables(tables regclass[], mode text) RETURNS void
LANGUAGE plpgsql SET lock_timeout = '10ms' AS $$
DECLARE
    give_up_at timestamptz := clock_timestamp() + interval '10 seconds';
    patience integer := 10;
BEGIN
    LOOP
        BEGIN
            EXECUTE format('LOCK TABLE %s IN %s MODE', array_to_string(tables, ', '), mode);
            RETURN;
        EXCEPTION WHEN lock_not_available THEN
            IF clock_timestamp() > give_up_at THEN
                RAISE EXCEPTION 'outbox: gave up after 10 s, since another transaction is still using the outbox'
                    USING ERRCODE = 'lock_not_available', HINT = 'End the transactions that have emitted or accepted events.';
            END IF;
            patience := least(2 * patience, 200);
            PERFORM set_config('lock_timeout', patience::text, true), pg_sleep(0.005);
        END;
    END LOOP;
END
$$;
