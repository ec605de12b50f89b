-- After a reconcile that began at `started_at`, by this database's clock, and found no difference: what was untraced
-- before then is mended.
CREATE OR REPLACE FUNCTION @schema@._captured_reconciled(aggregate_type text, started_at timestamptz) RETURNS void
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    UPDATE @schema@.captured t SET untraced = NULL, untraced_xid = NULL, inexact = false,
                                   since = greatest(t.since, r.mark_time)
    FROM @schema@.capture_report r
    WHERE t.aggregate_type = _captured_reconciled.aggregate_type AND r.name = t.capture
      AND (t.untraced IS NOT NULL OR t.inexact) AND t.untraced_at < started_at
$$;
