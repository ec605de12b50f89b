-- Makes this transaction's commit wait until the WAL is flushed, and with it every commit that the
-- transaction has seen. A writer with synchronous_commit = off is visible before it is durable.
CREATE OR REPLACE FUNCTION @schema@._make_durable() RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    -- Assignments, which are cheaper than PERFORM.
    ignored text := setval('@schema@.wal_flush', 1);
BEGIN
    IF current_setting('synchronous_commit') IN ('off', 'local') THEN
        ignored := set_config('synchronous_commit', 'on', true);
    END IF;
    -- If the wait for a synchronous standby is cancelled, only a warning says so.
    IF current_setting('client_min_messages') = 'error' THEN
        ignored := set_config('client_min_messages', 'warning', true);
    END IF;
END
$$;
