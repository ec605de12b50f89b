-- Halts a stream that has lost its end, where no publisher has noticed yet, so that resolve_loss
-- can decide it. The loss begins after the last receipt that the run found in its place. `era` is
-- the one that the run saw: if that has ended, a publisher was first, and nothing is done.
CREATE OR REPLACE FUNCTION @schema@._verify_halt(run uuid, stream smallint, era integer, stream_last bigint) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp @plan_in_order@ AS $$
DECLARE
    scope @schema@.verify_run := @schema@._verify_scope(run);
    intact bigint := coalesce((
        SELECT r.stream_seq FROM @schema@._stream_receipts r
        WHERE r.stream = _verify_halt.stream AND r.stream_seq <= stream_last
          AND (SELECT true FROM (SELECT * FROM @schema@.suspect x WHERE x.event = r.event OFFSET 0) s
               WHERE s.run = scope.id AND s.generation = r.generation AND s.sign = 'absent' LIMIT 1) IS NULL
        ORDER BY r.stream_seq DESC LIMIT 1), 0);
BEGIN
    IF @schema@._declare_loss(stream, era, intact + 1) IS NOT NULL THEN
        -- The operator's decision replaces the one that resend_window would make.
        UPDATE @schema@.stream s SET state = 'halted' WHERE s.id = stream;
    END IF;
END
$$;
