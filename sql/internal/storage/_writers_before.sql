-- The transactions that are running now and are older than the given one.
CREATE OR REPLACE FUNCTION @schema@._writers_before(xact bigint) RETURNS bigint[]
LANGUAGE plpgsql AS $$
DECLARE
    snapshot pg_snapshot := pg_current_snapshot();
BEGIN
    IF pg_snapshot_xmin(snapshot) >= xact::text::xid8 THEN
        RETURN '{}';
    END IF;
    RETURN ARRAY(SELECT x::text::bigint FROM pg_snapshot_xip(snapshot) x WHERE x < xact::text::xid8);
END
$$;
