-- Takes a copy that is no longer kept out of the status and the metrics. `target` is as mirror_status or
-- reconcile_status gives it. Returns false if neither knows it.
CREATE OR REPLACE FUNCTION @schema@.forget_copy(target text) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    known boolean;
BEGIN
    DELETE FROM @schema@.mirrored m WHERE m.target = forget_copy.target;
    known := FOUND;
    DELETE FROM @schema@.reconciled r WHERE r.target = forget_copy.target;
    known := known OR FOUND;
    PERFORM @schema@._write_journal('forget_copy', NULL, jsonb_build_object('target', target)) WHERE known;
    RETURN known;
END
$$;
