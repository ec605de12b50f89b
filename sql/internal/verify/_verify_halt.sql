-- Halts a stream that has lost its end, where no publisher has noticed yet, so that resolve_loss
-- can decide it. The loss begins after the last receipt that the run found in its place. `era` is
-- the one that the run saw: if that has ended, a publisher was first, and nothing is done.
CREATE OR REPLACE FUNCTION @schema@._verify_halt(run uuid, stream smallint, era integer, stream_last bigint) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp @plan_in_order@ AS $$
DECLARE
    scope @schema@.verify_run := @schema@._verify_scope(run);
    intact bigint;
    top bigint := stream_last;
BEGIN
    WHILE intact IS NULL AND top >= 0 LOOP
        SELECT min(r.stream_seq) - 1, max(r.stream_seq) FILTER (WHERE (
            SELECT true FROM (SELECT * FROM @schema@.suspect x WHERE x.event = r.event OFFSET 0) s
            WHERE s.run = scope.id AND s.generation = r.generation AND s.sign = 'absent' LIMIT 1) IS NULL)
        INTO top, intact FROM @schema@._last_receipts(stream, 0, top, 1000) r;
    END LOOP;
    IF @schema@._declare_loss(stream, era, coalesce(intact, 0) + 1) IS NOT NULL THEN
        -- The operator's decision replaces the one that resend_window would make.
        UPDATE @schema@.stream s SET state = 'halted' WHERE s.id = stream;
    END IF;
END
$$;
