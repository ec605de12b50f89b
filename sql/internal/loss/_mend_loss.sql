-- One bounded step of mending a stream: voids lost receipts and queues their events again.
-- Returns how many it voided. After 0 the stream is no longer mending, and sending goes on.
-- Nothing is sent meanwhile, so the lost events go before anything newer of their aggregates.
CREATE OR REPLACE FUNCTION @schema@._mend_loss(stream smallint) RETURNS integer
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp @plan_in_order@ AS $$
DECLARE
    mending @schema@.stream;
    voided integer;
    resend bigint[];
BEGIN
    SELECT * INTO mending FROM @schema@.stream s WHERE s.id = stream AND s.state = 'mending' FOR UPDATE;
    IF NOT FOUND THEN
        RETURN 0;
    END IF;
    SELECT count(*), array_agg(event) FILTER (WHERE sent_at >= mending.resend_since) INTO voided, resend
    FROM @schema@._void_receipts_from(mending.id, mending.lost_from, 2000);
    IF resend IS NOT NULL THEN
        PERFORM @schema@._requeue(resend, true);
    ELSIF voided = 0 THEN
        UPDATE @schema@.stream s SET state = 'ok', lost_from = NULL, resend_since = NULL WHERE s.id = stream;
        PERFORM @schema@._raise_revision();
    END IF;
    RETURN voided;
END
$$;
