-- Notes that a halted stream holds all that it acknowledged again, as after a start on the wrong
-- storage, so that resolve_loss finds nothing to resend or to give up. `era` is the one that the run saw.
CREATE OR REPLACE FUNCTION @schema@._verify_regained(run uuid, stream smallint, era integer, stream_last bigint)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM @schema@._verify_scope(run);
    UPDATE @schema@.stream s SET lost_from = greatest(s.lost_from, stream_last + 1)
    WHERE s.id = stream AND s.era = _verify_regained.era AND s.state = 'halted';
END
$$;
