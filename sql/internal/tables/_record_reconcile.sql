-- Keeps the result of a reconcile for reconcile_status.
CREATE OR REPLACE FUNCTION @schema@._record_reconcile(rel regclass, target text, differences bigint, repaired bigint)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    own_type text := (@schema@._tracked_table(rel)).aggregate_type;
BEGIN
    INSERT INTO @schema@.reconciled VALUES (own_type, target, clock_timestamp(), differences, repaired)
    ON CONFLICT ON CONSTRAINT reconciled_pkey DO UPDATE
        SET finished_at = excluded.finished_at, differences = excluded.differences, repaired = excluded.repaired;
    IF differences > 0 THEN
        PERFORM @schema@._write_journal('reconcile', NULL, jsonb_build_object(
            'table', own_type, 'target', target, 'differences', differences, 'repaired', repaired));
    END IF;
    PERFORM @schema@._make_durable();
END
$$;
