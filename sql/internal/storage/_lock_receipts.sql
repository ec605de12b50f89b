-- No key can keep a first delivery from getting a receipt in both tables, or in two batches. So whoever gives one its
-- receipt takes this lock on its aggregate's lane, and looks afterwards. Returns the _lane_mask of what it locked.
CREATE OR REPLACE FUNCTION @schema@._lock_receipts(refs bigint[]) RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE
    lanes smallint[] := ARRAY(SELECT DISTINCT @schema@._lane_of(ref) FROM unnest(refs) ref ORDER BY 1);
BEGIN
    PERFORM pg_advisory_xact_lock('@schema@.receipt'::regclass::oid::integer, lane) FROM unnest(lanes) lane;
    RETURN @schema@._lane_mask(lanes);
END
$$;
