-- Ends the idle wait of publishers when this transaction commits. Polling alone is correct, only slower.
CREATE OR REPLACE FUNCTION @schema@._notify_publishers() RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    -- A transaction that has notified cannot be prepared.
    IF current_setting('max_prepared_transactions') = '0' THEN
        PERFORM pg_notify(CASE '@schema@' WHEN 'outbox' THEN 'outboxd' ELSE 'outboxd_@schema@' END, '');
    END IF;
END
$$;
