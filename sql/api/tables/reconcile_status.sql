-- The last finished reconcile of each copy of a tracked table.
CREATE OR REPLACE FUNCTION @schema@.reconcile_status() RETURNS jsonb
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (
        SELECT coalesce(jsonb_agg(jsonb_build_object(
                   'table', r.aggregate_type, 'target', r.target, 'finished_at', @schema@._audit_time(r.finished_at),
                   'age_seconds', @schema@._seconds_since(r.finished_at),
                   'ok', r.differences = 0, 'differences', r.differences, 'repaired', r.repaired)
                   ORDER BY r.aggregate_type, r.target), '[]')
        FROM @schema@.reconciled r);
END
$$;
