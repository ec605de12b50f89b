-- No key can keep a first delivery from getting a receipt in both tables, or in two batches. So whoever gives one its
-- receipt takes this lock on its aggregate's lane, and looks afterwards.
CREATE OR REPLACE FUNCTION @schema@._lock_receipts(refs bigint[]) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_advisory_xact_lock('@schema@.receipt'::regclass::oid::integer, l.lane)
    FROM (SELECT DISTINCT @schema@._lane_of(ref) FROM unnest(refs) ref ORDER BY 1) l (lane);
END
$$;
