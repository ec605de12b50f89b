-- Makes every publisher reload its settings and fetch again whatever it has not sent yet.
CREATE OR REPLACE FUNCTION @schema@._raise_revision() RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    -- Once per transaction is enough, and keeps a bulk skip linear.
    UPDATE @schema@.instance SET revision = revision + 1 WHERE xmin <> pg_current_xact_id()::xid;
    PERFORM @schema@._request_scan();
END
$$;
