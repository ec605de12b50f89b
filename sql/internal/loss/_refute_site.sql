-- Records that a server lacks what another publisher sees. No loss is believed from it, also when
-- that publisher has gone, until it has shown a stream of the outbox whole.
-- Two receipts for one sequence show that events went to both systems. Then the stream has lost
-- those that went here, which is declared. Returns whether it was.
CREATE OR REPLACE FUNCTION @schema@._refute_site(publisher uuid, login text, address text, server text, stream smallint,
                                                 era integer) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp @plan_in_order@ AS $$
DECLARE
    forked_at bigint;
BEGIN
    -- Publishers look at each other's receipts every few seconds, so the fork is among the newest.
    SELECT min(n.stream_seq) INTO forked_at FROM (
        SELECT r.stream_seq, lag(r.stream_seq) OVER (ORDER BY r.stream_seq DESC) AS above
        FROM @schema@._last_receipts(stream, 1, @highest@, 500000) r) n
    WHERE n.stream_seq = n.above;
    PERFORM @schema@._record_site(publisher, login, address, server, true);
    RETURN CASE WHEN forked_at IS NULL THEN false ELSE @schema@._declare_loss(stream, era, forked_at) IS NOT NULL END;
END
$$;
