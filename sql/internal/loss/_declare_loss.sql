-- Declares that a stream lost everything from `lost_from` on, and returns the stream's new state:
-- mending, or halted if the loss reaches beyond resend_window and on_loss says so.
-- NULL if that era has ended already: someone else was first.
CREATE OR REPLACE FUNCTION @schema@._declare_loss(stream smallint, era integer, lost_from bigint) RETURNS text
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp @plan_in_order@ AS $$
DECLARE
    window_start timestamptz := coalesce(now() - @schema@._duration(@schema@._get_setting('resend_window')), '-infinity');
    oldest timestamptz;
    declared @schema@.stream;
BEGIN
    LOCK TABLE @schema@.stream IN EXCLUSIVE MODE;
    SELECT r.sent_at INTO oldest FROM @schema@._first_receipts(stream, lost_from, @highest@, 1) r;
    UPDATE @schema@.stream s
    SET era = s.era + 1, lost_from = _declare_loss.lost_from,
        state = CASE WHEN oldest < window_start AND @schema@._get_setting('on_loss') = 'halt'
                     THEN 'halted' ELSE 'mending' END,
        resend_since = CASE WHEN oldest < window_start THEN window_start ELSE '-infinity' END
    WHERE s.id = stream AND s.era = _declare_loss.era AND s.state = 'ok'
    RETURNING * INTO declared;
    IF FOUND THEN
        UPDATE @schema@.checkpoint c SET stream_seq = lost_from - 1
        WHERE c.stream = _declare_loss.stream AND c.stream_seq >= lost_from;
        PERFORM @schema@._write_journal('loss', NULL, jsonb_build_object('stream', declared.name, 'lost_from', lost_from,
                                                                         'oldest_sent_at', oldest, 'state', declared.state));
        PERFORM @schema@._raise_revision();
    END IF;
    RETURN declared.state;
END
$$;
