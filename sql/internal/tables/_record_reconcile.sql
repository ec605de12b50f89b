-- Keeps the result of a reconcile for reconcile_status. A clean one clears the untraced changes, unless there has
-- been another since _reconcile_begin returned `began`.
CREATE OR REPLACE FUNCTION @schema@._record_reconcile(rel regclass, target text, differences bigint, repaired bigint,
                                                      began text DEFAULT NULL)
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
    ELSIF began IS NOT NULL THEN
        PERFORM @schema@._look_at_table(own_type);
        UPDATE @schema@.untraced u SET cleared = true
        WHERE u.aggregate_type = own_type AND NOT u.cleared AND @schema@._audit_time(u.until) = began;
        IF FOUND THEN
            PERFORM @schema@._write_journal('untraced_cleared', NULL, jsonb_build_object('table', own_type, 'target', target));
        END IF;
    END IF;
    PERFORM @schema@._make_durable();
END
$$;
